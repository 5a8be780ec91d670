// Receives and verifies webhooks: npx tsx webhook.ts PORT

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const secret = process.env.MAPIER_WEBHOOK_SECRET;
if (!secret) throw new Error("set MAPIER_WEBHOOK_SECRET to the secret of `mapier serve`");
const verifier = new Webhook(secret);

const server = createServer(async (request, response) => {
  let webhook;
  try {
    // The signature covers the exact bytes, so verify before anything parses them.
    const headers = request.headers as Record<string, string>;
    webhook = verifier.verify(await buffer(request), headers) as { event: string; data: unknown };
  } catch {
    return response.writeHead(401).end();
  }
  // A webhook can come twice, under the same webhook-id. Store it before you answer.
  console.log(request.headers["webhook-id"], webhook.event, JSON.stringify(webhook.data));
  response.writeHead(204).end();
});
server.listen(Number(process.argv[2]), "127.0.0.1", () => {
  console.error(`listening on port ${(server.address() as AddressInfo).port}`);
});
