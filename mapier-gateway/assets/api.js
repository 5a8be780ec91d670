// Calls to the gateway. Paths are relative, so the page also works under a prefix.

/**
 * @typedef {object} Status What `GET /v1/status` answers.
 * @property {string} at
 * @property {string} baseUrl
 * @property {number} lanesUp
 * @property {boolean} isHeard
 * @property {string | null} paused
 * @property {string | null} outboxProblem
 * @property {number} workers
 * @property {number} window
 * @property {string | null} gapsKnownSince
 * @property {{from: string, to: string}[]} gaps
 * @property {{open: number, unknown: number, parked: number, limit: number}} counts
 * @property {Batch[]} batches
 * @property {Unknown[]} unknown
 * @property {Parked[]} parked
 */

/**
 * @typedef {object} Batch
 * @property {string} name
 * @property {number} total
 * @property {number} done
 * @property {number} notDone
 * @property {number} unknown
 * @property {string} changedAt
 */

/**
 * @typedef {object} Unknown
 * @property {string} key
 * @property {string | null} conversation
 * @property {string | null} batch
 * @property {string | null} closedAt
 * @property {string | null} status
 * @property {string | null} reason
 * @property {string | null} text
 * @property {boolean} canRetry
 */

/** @typedef {{id: string, name: string, tries: number, parkedAt: string, data: string}} Parked */

const TOKEN_KEY = "mapier-token";

/** The gateway has refused the token. */
export class Unauthorized extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const clearToken = () => sessionStorage.removeItem(TOKEN_KEY);
/** @param {string} token */
export const saveToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

/** @returns {Promise<Status>} */
export const getStatus = () => call("v1/status", { signal: AbortSignal.timeout(5_000) });

/**
 * @param {string[]} segments The path after `v1/`.
 * @param {object} [body]
 */
export function post(segments, body) {
  const path = ["v1", ...segments].map(encodeURIComponent).join("/");
  return call(path, { method: "POST", body: body && JSON.stringify(body) });
}

/** @param {unknown} error */
export const errorMessage = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function call(path, init) {
  const token = sessionStorage.getItem(TOKEN_KEY) ?? "";
  // `fetch` would throw for other characters, which would look like a gateway that is down.
  if (!/^[!-~]+$/.test(token)) throw new Unauthorized();
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(path, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new Error("The gateway does not answer. Check that `mapier serve` is running.");
  });
  if (response.status === 401) throw new Unauthorized("The gateway has refused the token.");
  if (response.ok) return response.status === 204 ? null : response.json();
  const problem = await response.json().catch(() => null);
  throw new Error(problem?.detail ?? `The gateway answered ${response.status}.`);
}
