// Runs `mapier serve --sandbox`, and other programs, where they can reach nothing of the user's.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** @typedef {{after: (cleanUp: () => unknown) => void}} Scope A test, which cleans up when it ends. */

export const TOKEN = "a-token-for-the-tests";
export const SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
/** Generous, because the machine may be loaded. A test that passes never waits this long. */
export const LIMIT = 90_000;

/** @param {string} name */
export function required(name) {
  return process.env[name] ?? assert.fail(`${name} is not set; run \`cargo xtask web\``);
}

/** @param {Scope} test */
export function temporaryDirectory(test) {
  const path = mkdtempSync(join(tmpdir(), "mapier-web-"));
  test.after(() => rmSync(path, { recursive: true, force: true, maxRetries: 5 }));
  return path;
}

/**
 * Starts a program, which is killed when the test ends.
 * @param {Scope} test
 * @param {string[]} command
 * @param {{cwd?: string, env?: Record<string, string>}} [options]
 */
export function start(test, [program, ...args], { cwd, env } = {}) {
  test.after(() => stop());
  const HOME = temporaryDirectory(test);
  const secrets = { MAPIER_SERVE_TOKEN: TOKEN, MAPIER_WEBHOOK_SECRET: SECRET };
  const child = spawn(program, args, {
    cwd: cwd ?? HOME,
    env: { PATH: process.env.PATH, HOME, TMPDIR: HOME, ...secrets, ...env },
  });
  const exited = once(child, "close").then(([status]) => status);
  const stop = () => (child.kill("SIGKILL"), exited);
  let notes = "";
  child.stderr.on("data", (text) => (notes += text));

  /** @param {NodeJS.ReadableStream} input */
  const reader = (input) => {
    const lines = createInterface({ input })[Symbol.asyncIterator]();
    /** Gives the next line that holds `words`. */
    return async (words = "") => {
      for (;;) {
        const { done, value } = await lines.next();
        if (done) assert.fail(`${program} ended before it said "${words}": ${notes}`);
        if (value.includes(words)) return value;
      }
    };
  };
  return { line: reader(child.stdout), note: reader(child.stderr), exited, stop };
}

/**
 * Starts a gateway on a free port, and waits until it has a lane.
 * @param {Scope} test
 * @param {string[]} options
 */
export async function startGateway(test, ...options) {
  const command = [required("MAPIER_BIN"), "serve", "--sandbox", "--listen", "127.0.0.1:0"];
  const process = start(test, [...command, ...options]);
  /** @type {{url: string, sandboxUrl: string}} */
  const { url, sandboxUrl } = JSON.parse(await process.line());
  await process.note("Ready");
  return {
    url,
    stop: process.stop,
    /** @type {(method: string, path: string, body?: object) => Promise<any>} */
    call: (method, path, body) => call(method, url + path, body),
    /** @type {(method: string, path: string, body?: object) => Promise<any>} */
    sandbox: (method, path, body) => call(method, `${sandboxUrl}/sandbox${path}`, body),
  };
}

/** @type {(method: string, url: string, body?: object) => Promise<any>} */
async function call(method, url, body) {
  const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${url}: ${response.status} ${text}`);
  return text ? JSON.parse(text) : null;
}
