// Headless Chromium, with the status page open.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { LIMIT, TOKEN } from "./gateway.js";

/** @import { Scope } from "./gateway.js" */

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

function findChromium() {
  const paths = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => ["chromium", "chromium-browser", "google-chrome"].map((it) => join(directory, it)));
  return paths.find(existsSync) ?? assert.fail("Chromium is not on PATH; install the package `chromium`");
}

/**
 * Starts a browser that closes when the test ends, and gives its one page.
 * @param {Scope} test
 */
export async function newPage(test) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: FLAGS,
    // Chromium cannot start its sandbox as root.
    chromiumSandbox: process.getuid?.() !== 0,
  });
  test.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(LIMIT / 3);
  return page;
}

/**
 * Opens the page and signs in by keyboard. `problems` collects script errors, breaches of the
 * content security policy, and requests to other origins.
 * @param {Scope} test
 * @param {string} url
 */
export async function openPage(test, url, token = TOKEN) {
  const page = await newPage(test);
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && problems.push(it.text()));
  page.on("request", (it) => it.url().startsWith(url) || problems.push(it.url()));
  await page.goto(url);
  await page.locator("#token:focus").waitFor();
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
  return { page, problems };
}
