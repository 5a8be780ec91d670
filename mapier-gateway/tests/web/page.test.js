// The status page in a browser, on a real gateway.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { LIMIT, TOKEN, startGateway } from "./gateway.js";

const HTML = `<img src=x onerror="document.title='run'"><b>a/b?c#d</b>`;
const options = { timeout: LIMIT };

/** @type {(page: import("playwright-core").Page, name: string) => Promise<void>} */
const headline = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

test("only the right token signs in, and only the tab keeps it", options, async (t) => {
  const gateway = await startGateway(t);
  const { page, problems } = await openPage(t, gateway.url, "not-the-right-token");
  await page.getByText("does not accept that token").waitFor();
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await headline(page, "Working");
  await page.reload();
  await headline(page, "Working");
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

  await page.getByRole("button", { name: "Sign out" }).click();
  await headline(page, "Sign in");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  assert.deepEqual(problems, []);
});

test("a batch's bar moves, and the batch can be cancelled", options, async (t) => {
  const gateway = await startGateway(t);
  const { page, problems } = await openPage(t, gateway.url);
  await gateway.sandbox("PATCH", "/settings", { lineRate: 3 });
  const batch = "spring/sale";
  for (let row = 0; row < 200; row++) {
    await gateway.call("POST", "/v1/messages", { key: `row-${row}`, conversation: `c${row}`, text: "Hi", batch });
  }
  await page.getByText("of 200").waitFor();
  const bar = page.getByRole("progressbar", { name: batch }).locator(".done");
  const width = await bar.evaluate((it) => it.clientWidth);
  await page.waitForFunction(([it, before]) => it.clientWidth > before + 5, /** @type {const} */ ([await bar.elementHandle(), width]));
  await page.getByText(/\d\/(s|min) · \d+ (s|min) left/).waitFor();

  await page.getByRole("button", { name: `Cancel ${batch}` }).click();
  await page.getByRole("button", { name: "Cancel the batch" }).click();
  await page.getByText(/\d+ cancelled/).waitFor();
  await page.getByText("100% of 200").waitFor();
  const { sent } = await gateway.sandbox("GET", "/stats");
  assert.ok(sent < 200);
  assert.deepEqual(problems, []);
});

test("an outage shows with its cause, and leaves a gap on the timeline", options, async (t) => {
  const gateway = await startGateway(t);
  const { page, problems } = await openPage(t, gateway.url);
  await headline(page, "Working");
  const began = Date.now();
  await gateway.sandbox("PATCH", "/settings", { line: "away" });
  await headline(page, "Not connected");
  t.diagnostic(`the outage showed after ${Date.now() - began} ms`);
  await page.locator("#cause", { hasText: "away" }).waitFor();
  await page.getByText("still open").waitFor();

  await gateway.sandbox("PATCH", "/settings", { line: "paused" });
  await gateway.call("POST", "/v1/messages", { key: "k", conversation: "c", text: "Hi" });
  await headline(page, "Sending is paused");
  await page.locator("#cause", { hasText: "paused" }).waitFor();
  await page.getByText(/gaps?.* until \d+ s ago/).waitFor();
  assert.ok(await page.locator("#timeline .gap").first().isVisible());

  await gateway.stop();
  await page.getByText("The gateway does not answer").waitFor();
  assert.deepEqual(problems, []);
});

test("an unknown command is resolved by keyboard", options, async (t) => {
  const gateway = await startGateway(t);
  await gateway.sandbox("POST", "/script", [{ status: "ambiguous" }]);
  await gateway.call("POST", "/v1/messages", { key: "order-1", conversation: "c", text: "Hi" });
  const { page, problems } = await openPage(t, gateway.url);
  await page.getByRole("button", { name: "Resolve order-1" }).focus();
  // The focus must outlast an update.
  for (const _ of [1, 2]) await page.waitForResponse(/v1\/status/);
  await page.keyboard.press("Enter");

  await page.getByLabel("retry it").check();
  await page.keyboard.press("Tab");
  await page.keyboard.type("It is on the phone");
  await page.keyboard.press("Enter");
  // A settlement may still come, so "not sent" is refused for some minutes.
  await page.getByRole("dialog").getByRole("alert").filter({ hasText: "order-1" }).waitFor();

  await page.getByLabel("It was sent").press("Space");
  await page.getByLabel("How do you know?").press("Enter");
  await page.getByText("No command is unknown").waitFor();
  const message = await gateway.call("GET", "/v1/messages/order-1");
  assert.equal(message.verdict, "done");
  assert.match(JSON.stringify(message), /It is on the phone/);
  assert.deepEqual(problems, []);
});

test("HTML in a key, a text, a batch's name or an item shows as text, also on a phone", options, async (t) => {
  const gateway = await startGateway(t);
  await gateway.sandbox("POST", "/script", [{ status: "ambiguous" }]);
  const [key, text, batch, conversation, data] = ["key", "text", "batch", "to", "x".repeat(200)].map((it) => it + HTML);
  await gateway.call("POST", "/v1/messages", { key, text, batch, conversation });
  const { page, problems } = await openPage(t, gateway.url);
  await page.setViewportSize({ width: 320, height: 640 });
  // Only a subscriber in Rust parks items, so one is added to the real answer.
  await page.route("**/v1/status", async (route) => {
    const status = await gateway.call("GET", "/v1/status").catch(() => ({}));
    const parked = [{ id: "evt_1", name: HTML, tries: 10, parkedAt: status.at, data }];
    await route.fulfill({ json: { ...status, parked } });
  });
  for (const it of [key, text, batch, data]) await page.getByText(it, { exact: true }).waitFor();
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  await page.getByRole("button", { name: `Resolve ${key}` }).click();
  await headline(page, `What became of ${key}?`);
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
  await page.getByLabel("It was sent").check();
  await page.getByLabel("How do you know?").fill(HTML);
  await page.keyboard.press("Enter");
  await page.getByText(`${key} is now done.`).waitFor();
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
  assert.deepEqual(problems, []);
});
