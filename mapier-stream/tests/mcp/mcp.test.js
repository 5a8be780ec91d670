// Runs the `mcp` example, named by MCP_EXAMPLE, against a server built on the official SDK.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const STEPS = [1, 2, 3, 4];

function eventStore() {
  const events = [];
  return {
    async storeEvent(stream, message) {
      return String(events.push({ stream, message }));
    },
    async replayEventsAfter(last, { send }) {
      const { stream } = events[Number(last) - 1];
      for (let index = Number(last); index < events.length; index++) {
        if (events[index].stream === stream) await send(String(index + 1), events[index].message);
      }
      return stream;
    },
  };
}

/** Calls a tool that reports its progress. `afterStep` may end or break its stream. */
async function callTool(t, options, afterStep = () => {}) {
  const seen = { requests: [], runs: 0 };
  const mcp = new McpServer({ name: "test", version: "1" });
  mcp.registerTool("add", { inputSchema: { a: z.number(), b: z.number() } }, async ({ a, b }, extra) => {
    seen.runs++;
    for (const progress of options.enableJsonResponse ? [] : STEPS) {
      const params = { progressToken: extra._meta.progressToken, progress };
      await extra.sendNotification({ method: "notifications/progress", params });
      await sleep(100);
      afterStep(progress, extra, http);
    }
    return { content: [{ type: "text", text: String(a + b) }] };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, ...options });
  await mcp.connect(transport);
  const http = createServer((request, response) => {
    seen.requests.push(request.headers["last-event-id"] ? "resume" : request.method);
    transport.handleRequest(request, response);
  });
  t.after(() => Promise.all([mcp.close(), http.close(), http.closeAllConnections()]));
  await once(http.listen(0, "127.0.0.1"), "listening");

  const args = [`http://127.0.0.1:${http.address().port}/mcp`, "add", '{"a":1,"b":2}'];
  const { stdout } = await promisify(execFile)(process.env.MCP_EXAMPLE, args, { timeout: 60_000 });
  const lines = stdout.trim().split("\n").map((line) => JSON.parse(line));
  assert.equal(lines.pop().content[0].text, "3");
  assert.equal(seen.runs, 1);
  return { requests: seen.requests, progress: lines.map((line) => line.params.progress) };
}

test("answers in JSON, and an empty 202", async (t) => {
  const outcome = await callTool(t, { enableJsonResponse: true });
  assert.deepEqual(outcome, { requests: ["POST", "POST", "POST"], progress: [] });
});

test("answers as event streams", async (t) => {
  assert.deepEqual(await callTool(t, {}), { requests: ["POST", "POST", "POST"], progress: STEPS });
});

for (const [name, interrupt] of [
  ["ends", (extra) => extra.closeSSEStream()],
  ["breaks", (_, http) => http.closeAllConnections()],
]) {
  test(`a stream that the server ${name} is resumed by GET, with each event once`, async (t) => {
    const options = { eventStore: eventStore(), retryInterval: 150 };
    const outcome = await callTool(t, options, (step, ...rest) => step === 2 && interrupt(...rest));
    assert.deepEqual(outcome, { requests: ["POST", "POST", "POST", "resume"], progress: STEPS });
  });
}
