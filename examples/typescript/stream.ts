// Prints every event, and resumes where it stopped: npx tsx stream.ts POSITION_FILE

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { EventSource } from "eventsource";
import { authorization, gateway } from "./gateway.js";

const positionFile = process.argv[2];
const url = new URL(`${gateway}/v1/events`);
// This is for a restart. When it reconnects, the client sends Last-Event-ID, which takes precedence.
if (existsSync(positionFile)) url.searchParams.set("after", readFileSync(positionFile, "utf8"));

const source = new EventSource(url, {
  fetch: (input, init) => fetch(input, { ...init, headers: { ...init.headers, authorization } }),
});
for (const name of ["message", "command", "receipt", "verdict", "gap"]) {
  source.addEventListener(name, (event) => {
    console.log(name, event.data);
    // A real program stores the id in the same transaction as the event's effect.
    writeFileSync(positionFile, event.lastEventId);
  });
}
source.onopen = () => console.error("connected");
source.onerror = (error) => {
  console.error(error.message ?? "disconnected");
  // The client gives up on any status but 200, also a proxy's 502. A restart resumes.
  if (source.readyState === EventSource.CLOSED) process.exitCode = 1;
};
