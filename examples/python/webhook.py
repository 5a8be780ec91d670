"""Receives and verifies webhooks: python webhook.py PORT"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

verifier = Webhook(os.environ["MAPIER_WEBHOOK_SECRET"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            # The signature covers the exact bytes, so verify before anything parses them.
            webhook = verifier.verify(body, dict(self.headers))
        except (WebhookVerificationError, ValueError):
            return self.send_error(401)
        # A webhook can come twice, under the same webhook-id. Store it before you answer.
        line = f"{self.headers['webhook-id']} {webhook['event']} {json.dumps(webhook['data'])}\n"
        print(line, end="", flush=True)  # One write, because several threads print.
        self.send_response(204)
        self.end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"listening on port {server.server_port}", file=sys.stderr)
    server.serve_forever()
