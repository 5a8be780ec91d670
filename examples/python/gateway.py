"""A client that knows where the gateway is, and sends its token."""

import os

import httpx

gateway = httpx.Client(
    base_url=os.environ.get("MAPIER_SERVE_URL", "http://127.0.0.1:8788"),
    headers={"Authorization": f"Bearer {os.environ['MAPIER_SERVE_TOKEN']}"},
    timeout=60,  # Longer than a `wait`, and than the time between the stream's heartbeats.
    trust_env=False,  # Keeps the token away from a proxy that the environment names.
)
