// Draws the page wide and narrow, light and dark, for review and for the README:
// MAPIER_BIN=target/debug/mapier node mapier-gateway/tests/web/screenshots.js DIRECTORY

import { join } from "node:path";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { startGateway } from "./gateway.js";

const directory = process.argv[2] ?? ".";

test("screenshots", async (t) => {
  const gateway = await startGateway(t);
  const { page } = await openPage(t, gateway.url);
  /** @param {string} name */
  const draw = async (name) => {
    for (const [size, width] of /** @type {const} */ ([["wide", 1100], ["narrow", 375]])) {
      for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
        await page.setViewportSize({ width, height: 560 });
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(directory, `${name}-${size}-${colorScheme}.png`), fullPage: true });
      }
    }
  };
  /** @type {(batch: string, count: number, wait: string) => Promise<void>} */
  const send = async (batch, count, wait) => {
    for (let row = 0; row < count; row++) {
      const message = { key: `${batch}-${row}`, conversation: `customer-${row}`, batch };
      await gateway.call("POST", `/v1/messages${wait}`, { ...message, text: "Your order is on its way." });
    }
  };

  const plans = [...Array(17).fill({}), { status: "ambiguous" }, { status: "failed" }, {}, { status: "failed" }];
  await gateway.sandbox("POST", "/script", plans);
  await send("deliveries", 40, "?wait=10s");
  await page.waitForTimeout(12_000);
  await gateway.sandbox("PATCH", "/settings", { line: "away" });
  await page.getByText("still open").waitFor();
  await draw("outage");
  await gateway.sandbox("PATCH", "/settings", { line: "online", lineRate: 8 });
  await send("spring-sale", 500, "");
  await page.getByText(/^3\d% of 500/).waitFor({ timeout: 120_000 });
  await draw("working");
  await page.getByRole("button", { name: "Resolve" }).click();
  await draw("resolve");
});
