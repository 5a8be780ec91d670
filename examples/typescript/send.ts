// Sends a message and waits for its verdict: npx tsx send.ts KEY CONVERSATION TEXT

import { setTimeout as sleep } from "node:timers/promises";
import { authorization, gateway } from "./gateway.js";

interface Message {
  key: string;
  verdict: "done" | "not_done" | "unknown";
}

async function send(key: string, conversation: string, text: string): Promise<Message> {
  // A key is sent once, however often it is posted. So one request sends, waits and retries.
  for (;;) {
    const response = await fetch(`${gateway}/v1/messages?wait=30s`, {
      method: "POST",
      headers: { authorization, "content-type": "application/json" },
      body: JSON.stringify({ key, conversation, text }),
    }).catch(() => undefined);
    const body = await response?.text().catch(() => undefined);
    if (!response || body === undefined || response.status >= 500) {
      console.error("the gateway is not available; trying again");
      await sleep(1000);
    } else if (response.status === 200) {
      return JSON.parse(body);
    } else if (response.status !== 202) {
      throw new Error(body);
    }
  }
}

const [key, conversation, text] = process.argv.slice(2);
const message = await send(key, conversation, text);
// An unknown message may have gone out: do not send it again under a new key.
console.log(message.key, message.verdict);
