// The programs in examples/typescript and examples/python, run as a user would.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { LIMIT, TOKEN, required, start, startGateway, temporaryDirectory } from "./gateway.js";

/** @type {Record<string, (name: string) => string[]>} */
const LANGUAGES = {
  typescript: (name) => [process.execPath, "--import", "tsx", `${name}.ts`],
  python: (name) => [required("MAPIER_PYTHON"), "-B", `${name}.py`],
};
const options = { timeout: LIMIT };

/** @type {(stream: Response, words: string) => Promise<string>} */
async function idOfEvent(stream, words) {
  let text = "";
  for await (const chunk of stream.body ?? []) {
    text += Buffer.from(chunk);
    const event = text.split("\n\n").slice(0, -1).find((it) => it.includes(words));
    if (event) return event.match(/^id: ?(.*)$/m)?.[1] ?? assert.fail("the event has no id");
  }
  assert.fail("the stream ended");
}

for (const [language, command] of Object.entries(LANGUAGES)) {
  const cwd = fileURLToPath(new URL(`../../../examples/${language}`, import.meta.url));
  /** @type {(t: import("./gateway.js").Scope, url: string, name: string, ...args: string[]) => ReturnType<typeof start>} */
  const run = (t, url, name, ...args) =>
    start(t, [...command(name), ...args], { cwd, env: { MAPIER_SERVE_URL: url } });

  test(`${language}: send awaits the verdict, and sends a key once`, options, async (t) => {
    const gateway = await startGateway(t);
    await gateway.sandbox("POST", "/script", [{ timing: { afterMs: 500 } }, { status: "ambiguous" }]);
    for (const [key, verdict] of [["first", "done"], ["first", "done"], ["second", "unknown"]]) {
      assert.equal(await run(t, gateway.url, "send", key, "c", "Héllo").line(), `${key} ${verdict}`);
    }
    const conflict = run(t, gateway.url, "send", "first", "c", "Another text");
    await conflict.note("409");
    assert.equal(await conflict.exited, 1);
    assert.equal((await gateway.sandbox("GET", "/stats")).posts, 2);
  });

  test(`${language}: stream resumes after a kill, with nothing missed or repeated`, options, async (t) => {
    const gateway = await startGateway(t);
    const position = join(temporaryDirectory(t), "position");
    const saved = () => (existsSync(position) ? readFileSync(position, "utf8") : "");
    /** @param {string} text */
    const inbound = (text) => gateway.sandbox("POST", "/inbound", { conversationId: "c", text });

    const first = run(t, gateway.url, "stream", position);
    await first.note("connected");
    const response = await fetch(`${gateway.url}/v1/events`, { headers: { authorization: `Bearer ${TOKEN}` } });
    await inbound("one");
    assert.match(await first.line("message"), /"one"/);
    // The position is saved just after the line is printed, and this kill must not come between.
    const id = await idOfEvent(response, '"one"');
    while (saved() !== id) await sleep(20, null, { signal: t.signal });
    await first.stop();

    await inbound("two");
    await gateway.call("POST", "/v1/messages?wait=30s", { key: "k", conversation: "c", text: "Hi" });
    const second = run(t, gateway.url, "stream", position);
    assert.match(await second.line(), /^message .*"two"/);
    assert.match([await second.line(), await second.line()].sort().join(), /^command .*,verdict .*"done"/);
    await inbound("three");
    assert.match(await second.line(), /^message .*"three"/);
  });

  test(`${language}: webhook accepts the gateway's signature and no other`, options, async (t) => {
    const receiver = run(t, "", "webhook", "0");
    const url = `http://127.0.0.1:${(await receiver.note("listening")).split(" ").at(-1)}`;
    const headers = {
      "webhook-id": "evt_1",
      "webhook-timestamp": String(Math.floor(Date.now() / 1000)),
      "webhook-signature": `v1,${btoa("x".repeat(32))}`,
    };
    assert.equal((await fetch(url, { method: "POST", headers, body: "{}" })).status, 401);

    const gateway = await startGateway(t, "--forward-to", url);
    await gateway.sandbox("POST", "/inbound", { conversationId: "c", text: "héllo" });
    assert.match(await receiver.line(" message "), /^evt_.*llo"/);
    await gateway.call("POST", "/v1/messages", { key: "k", conversation: "c", text: "Hi" });
    assert.match(await receiver.line(" verdict "), /"done"/);
  });
}
