// The example page in Chromium. Its servers are on other origins, so every request needs CORS.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { newPage } from "../../../mapier-gateway/tests/web/browser.js";
import { LIMIT, TOKEN, required, startGateway } from "../../../mapier-gateway/tests/web/gateway.js";
import { startSandbox, startSite } from "./servers.js";

const options = { timeout: LIMIT };

/** Unless a test shortens it, the deadman is too long to be the cause of any poll. */
async function open(t, site, fields) {
  const page = await newPage(t);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(site);
  for (const [id, value] of Object.entries({ deadman: "3600", ...fields })) await page.fill(`#${id}`, value);
  return page;
}

/** The form is filled in for a job whose status is `queued`. */
async function prepare(t, fields = {}) {
  const sandbox = await startSandbox(t);
  await sandbox.change("job", "queued");
  const page = await open(t, await startSite(t), { url: `${sandbox.origin}/resources/job`, ...fields });
  return { sandbox, page };
}

async function following(t, fields) {
  const { sandbox, page } = await prepare(t, fields);
  await page.click("#follow-job");
  await event(page, "update: queued via Poll");
  return { sandbox, page };
}

const event = (page, text) => page.locator("#events").getByText(text).waitFor();
const note = (page, text) => page.locator("#notes").getByText(text).first().waitFor();
const status = (page, text) => page.locator("#status").getByText(text).waitFor();
const events = (page) => page.locator("#events li").allTextContents();

async function until(sandbox, condition) {
  while (!condition(await sandbox.stats())) await sleep(20);
}

test("the module is at most 150 KB when compressed", (t) => {
  const module = readFileSync(join(required("SITE"), "browser_example_bg.wasm"));
  const size = gzipSync(module).length;
  t.diagnostic(`${module.length} bytes, and ${size} with gzip`);
  assert.ok(size <= 150_000);
});

test("events that come during hydration follow the snapshot, once each", options, async (t) => {
  const { sandbox, page } = await prepare(t);
  await sandbox.setFaults({ poll_delay_ms: 2000 });
  await page.click("#follow-job");
  await until(sandbox, ({ polls, streams }) => polls > 0 && streams === 1);
  await sandbox.change("job", "running", "delivery=repeated");
  await sandbox.change("job", "saving");
  await event(page, "saving");
  await status(page, "Live");
  const expected = ["update: queued via Poll", "update: running via Stream", "update: saving via Stream"];
  assert.deepEqual(await events(page), expected);
});

test("the deadman finds a lost event", options, async (t) => {
  const { sandbox, page } = await following(t, { deadman: "1" });
  await sandbox.change("job", "running", "delivery=lost");
  await event(page, "update: running via Poll");
  assert.equal((await sandbox.stats()).connects, 1);
});

test("it outlives a server that is killed and restarted", options, async (t) => {
  const { sandbox, page } = await following(t);
  await sandbox.change("job", "running");
  await event(page, "update: running via Stream");
  await sandbox.kill();
  await status(page, /Reconnecting|Polling/);
  await note(page, "the connection broke");
  const resumed = page.waitForResponse((it) => /^\d+-2$/.test(it.request().headers()["last-event-id"]));
  await sandbox.restart();
  await resumed;
  await status(page, "Live");
  await sandbox.change("job", "restarted");
  await event(page, "update: restarted");
});

test("after a 401 it goes on with a new token", options, async (t) => {
  const { sandbox, page } = await prepare(t, { token: "first", deadman: "1" });
  await sandbox.setFaults({ token: "first" });
  await page.click("#follow-job");
  await event(page, "update: queued via Poll");
  await sandbox.setFaults({ token: "second" });
  await sandbox.change("job", "running", "delivery=lost");
  await note(page, "The token was refused");
  await page.fill("#token", "second");
  await page.keyboard.press("Tab");
  await event(page, "update: running via Poll");
  assert.equal(await page.getByText("The token was refused").count(), 1);
});

test("a terminal event ends it and closes the stream", options, async (t) => {
  const { sandbox, page } = await following(t);
  await sandbox.change("job", "done", "event=done");
  await event(page, "done: done via Stream");
  await status(page, "Stopped");
  await until(sandbox, ({ streams }) => streams === 0);
});

test("1,000 subscriptions share one stream", options, async (t) => {
  const sandbox = await startSandbox(t);
  const page = await open(t, await startSite(t), { url: `${sandbox.origin}/resources` });
  const count = (name, wanted) =>
    page.waitForFunction(([name, wanted]) => document.querySelectorAll(name).length === wanted, [name, wanted], options);
  await page.click("#follow-jobs");
  await count("#jobs .update", 1000);
  await sandbox.change(417, "done", "event=done");
  await count("#jobs .done", 1);
  assert.equal(await page.locator("#jobs li").nth(417).getAttribute("class"), "done");
  for (let key = 0; key < 1000; key++) await sandbox.change(key, "done", "event=done");
  await count("#jobs .done", 1000);
  assert.equal((await sandbox.stats()).connects, 1);
  await until(sandbox, ({ streams }) => streams === 0);
});

test("a tab that becomes visible polls at once", options, async (t) => {
  const { sandbox, page } = await following(t);
  // Playwright keeps every page visible, so the test sets the property and sends the event itself.
  const setHidden = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  const { polls } = await sandbox.stats();
  await setHidden(true);
  await sandbox.change("job", "running", "delivery=lost");
  await setHidden(false);
  await event(page, "update: running via Poll");
  assert.equal((await sandbox.stats()).polls, polls + 1);
});

test("a browser that comes back online polls at once", options, async (t) => {
  const { sandbox, page } = await following(t);
  await page.context().setOffline(true);
  await sandbox.change("job", "running", "delivery=lost");
  await page.context().setOffline(false);
  await event(page, "update: running via Poll");
  assert.equal((await sandbox.stats()).connects, 1, "the poll was not one for a dropped stream");
});

test("dropping a subscription aborts its stream and its poll", options, async (t) => {
  const { sandbox, page } = await prepare(t);
  await sandbox.setFaults({ poll_delay_ms: 3_600_000 });
  const failures = [];
  page.on("requestfailed", (it) => failures.push(`${it.headers().accept} ${it.failure().errorText}`));
  await page.click("#follow-job");
  await until(sandbox, ({ polls, streams }) => polls > 0 && streams === 1);
  await page.click("#stop");
  await until(sandbox, ({ streams }) => streams === 0 && failures.length === 2);
  assert.deepEqual(failures.sort(), ["application/json net::ERR_ABORTED", "text/event-stream net::ERR_ABORTED"]);
});

test("cookies go to another origin only when asked for", options, async (t) => {
  const { sandbox, page } = await prepare(t);
  await sandbox.setFaults({ token: "biscuit" });
  await page.context().addCookies([{ name: "token", value: "biscuit", url: sandbox.origin, httpOnly: true }]);
  await page.click("#follow-job");
  await note(page, "The token was refused");
  await page.check("#cookies");
  await page.click("#follow-job");
  await event(page, "update: queued via Poll");
  await status(page, "Live");
});

test("Retry-After is read across origins", options, async (t) => {
  const { sandbox, page } = await prepare(t);
  await sandbox.setFaults({ poll_status: 429, retry_after: "120" });
  await page.click("#follow-job");
  await note(page, "no polls for 120s");
});

test("it follows a message's verdict through the gateway, if that allows its origin", options, async (t) => {
  const site = await startSite(t);
  const gateway = await startGateway(t, "--allow-origin", site);
  await gateway.sandbox("PATCH", "/settings", { line: "offline" });
  await gateway.call("POST", "/v1/messages", { key: "order-1", conversation: "c", text: "Hi" });
  const fields = { url: `${gateway.url}/v1/messages/order-1`, token: TOKEN };
  const page = await open(t, site, fields);
  await page.click("#follow-message");
  await event(page, /^progress: .* via Poll$/);
  await gateway.sandbox("PATCH", "/settings", { line: "online" });
  await event(page, "verdict: done via Stream");
  await status(page, "Stopped");

  const foreign = await open(t, await startSite(t), fields);
  await foreign.click("#follow-message");
  await note(foreign, "CORS");
  assert.deepEqual(await events(foreign), []);
});
