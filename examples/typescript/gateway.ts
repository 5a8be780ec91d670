// Where the gateway is, and the header that every request needs.

const token = process.env.MAPIER_SERVE_TOKEN;
if (!token) throw new Error("set MAPIER_SERVE_TOKEN to the token of `mapier serve`");

export const gateway = process.env.MAPIER_SERVE_URL ?? "http://127.0.0.1:8788";
export const authorization = `Bearer ${token}`;
