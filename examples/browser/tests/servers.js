// The servers that the tests talk to, all on loopback. Each stops when its test ends.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, extname, join } from "node:path";
import { required, start } from "../../../mapier-gateway/tests/web/gateway.js";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

/** Serves the built files and these `routes`, and gives its origin. */
export async function startSite(test, routes = {}) {
  const server = createServer(async (request, response) => {
    if (request.url in routes) return routes[request.url](request, response);
    const name = basename(request.url) || "index.html";
    const content = await readFile(join(required("SITE"), name)).catch(() => null);
    response.writeHead(content ? 200 : 404, { "content-type": TYPES[extname(name)] ?? "text/plain" }).end(content);
  });
  test.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Runs `mapier sandbox`, on ports that it can take again after it has been killed. */
export async function startSandbox(test) {
  let process, port;
  const launch = async () => {
    process = start(test, [required("MAPIER_BIN"), "sandbox", "--port", String(port)]);
    return new URL(JSON.parse(await process.line()).watchUrl).origin;
  };
  let origin;
  for (let attempt = 1; !origin; attempt++) {
    // Below the ports that the system hands out. The sandbox exits if one of its three is taken.
    port = 20_000 + Math.floor(Math.random() * 10_000);
    origin = await launch().catch((error) => (attempt < 5 ? null : Promise.reject(error)));
  }
  const call = async (method, path, body) => {
    const headers = { "content-type": "application/json" };
    const response = await fetch(origin + path, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status}`);
    return response;
  };
  return {
    origin,
    kill: () => process.stop(),
    restart: launch,
    change: (key, status, query = "") => call("PATCH", `/resources/${key}?${query}`, { status }).then((it) => it.json()),
    setFaults: (faults) => call("PUT", "/faults", faults),
    stats: () => call("GET", "/stats").then((it) => it.json()),
  };
}
