// The parts of the `web` feature that the example page does not use, through `library/src/lib.rs`.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { newPage } from "../../../mapier-gateway/tests/web/browser.js";
import { LIMIT } from "../../../mapier-gateway/tests/web/gateway.js";
import { startSite } from "./servers.js";

const options = { timeout: LIMIT };

/** Gives a function that calls an export in a page, and returns its result or its error's message. */
async function load(t, routes) {
  const page = await newPage(t);
  await page.goto(await startSite(t, routes));
  const call = (...args) =>
    page.evaluate(async ([name, ...args]) => {
      const library = await import("/library_tests.js");
      await library.default();
      return library[name](...args).catch((error) => error.message);
    }, args);
  return { page, call };
}

test("the scripted transport, the gate and hooks that are not Send run in a page and in a worker", options, async (t) => {
  const worker = `import load, { scripted } from "/library_tests.js"; await load(); postMessage(await scripted());`;
  const { page, call } = await load(t, {
    "/worker.js": (_, response) => response.writeHead(200, { "content-type": "text/javascript" }).end(worker),
  });
  const expected = "[(1, Poll), (2, Stream), (3, Poll)] after 1 renewal";
  assert.equal(await call("scripted"), expected);
  const inWorker = page.evaluate(
    () => new Promise((resolve) => (new Worker("/worker.js", { type: "module" }).onmessage = (it) => resolve(it.data))),
  );
  assert.equal(await inWorker, expected);
});

test("a poll carries its header, body and the page's cookies, and is never cached", options, async (t) => {
  let count = 0;
  const echo = async (request, response) => {
    const { accept, cookie, "x-team": team } = request.headers;
    const body = [++count, request.method, accept, cookie, team, await text(request)].join(" ");
    response.writeHead(200, { "cache-control": "max-age=3600", "set-cookie": "node=2" }).end(body);
  };
  const { call } = await load(t, { "/echo": echo });
  assert.equal(await call("poll", "/echo", "X-Team", "a"), "200 None 1 GET application/json  a ");
  assert.equal(await call("poll", "echo", "X-Team", "a"), "200 None 2 GET application/json node=2 a ");
  assert.equal(await call("poll", "/echo", "X-Team", "a", "[7]"), "200 None 3 POST application/json node=2 a [7]");
});

test("a request that the browser would change or refuse is an error that shows no secret", options, async (t) => {
  const { call } = await load(t, { "/large": (_, response) => response.end("x".repeat(1001)) });
  for (const [args, words] of [
    [["/", "Cookie", "hunter2"], /may not set the header `cookie`/],
    [["/", "X-Key", "hunter2\nx"], /not valid/],
    [["http://me:hunter2@127.0.0.1/", "a", "b"], /URL is not valid/],
    [["data:,hunter2", "a", "b"], /URL is not valid/],
    [["/large", "a", "b"], /limit of 1000 bytes/],
  ]) {
    const message = await call("poll", ...args);
    assert.match(message, words);
    assert.doesNotMatch(message, /hunter2/);
  }
});

test("no credential follows a redirect to another origin", options, async (t) => {
  const cors = { "access-control-allow-origin": "*", "access-control-allow-headers": "authorization, x-api-key" };
  const show = ({ headers }, response) =>
    response.writeHead(200, cors).end(headers.authorization ?? headers["x-api-key"] ?? "anonymous");
  const other = await startSite(t, { "/show": show });
  const { call } = await load(t, { "/moved": (_, response) => response.writeHead(307, { location: `${other}/show` }).end() });
  assert.equal(await call("poll", "/moved", "Authorization", "Bearer hunter2"), "200 None anonymous");
  assert.match(await call("poll", "/moved", "X-Api-Key", "hunter2"), /a redirect blocked/);
});

test("a date in Retry-After is measured from the reply's own date", options, async (t) => {
  const headers = { date: "Fri, 01 Jan 2021 12:00:00 GMT", "retry-after": "Fri, 01 Jan 2021 12:02:00 GMT" };
  const { call } = await load(t, { "/busy": (_, response) => response.writeHead(503, headers).end() });
  assert.equal(await call("poll", "/busy", "a", "b"), "503 Some(120s) ");
});

test("Last-Event-ID is sent as UTF-8, and named if CORS may have blocked it", options, async (t) => {
  const echo = ({ headers }, response) =>
    response
      .writeHead(200, { "access-control-allow-origin": "*" })
      .end(Buffer.from(`${headers.accept} ${headers["last-event-id"]}`, "latin1"));
  const { call } = await load(t, { "/echo": echo });
  assert.equal(await call("resume", "/echo", "é…7"), "text/event-stream é…7");
  const other = await startSite(t, { "/echo": echo });
  assert.match(await call("resume", `${other}/echo`, "7"), /do not allow the header `Last-Event-ID`/);
});

test("an error message in place of events is reported without secrets", options, async (t) => {
  const path = "/fail?key=sword%2Ffish";
  const { call } = await load(t, { [path]: (_, response) => response.end(`{"bad":"hunter2 sword/fish"}`) });
  const message = await call("read_stream", path, "hunter2");
  assert.equal(message, `the server sent text in place of an event: {"bad":"[secret] [secret]"}`);
});
