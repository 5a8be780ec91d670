"""Sends a message and waits for its verdict: python send.py KEY CONVERSATION TEXT"""

import sys
import time
from typing import Literal, TypedDict

import httpx

from gateway import gateway


class Message(TypedDict):
    key: str
    verdict: Literal["done", "not_done", "unknown"]


def send(key: str, conversation: str, text: str) -> Message:
    body = {"key": key, "conversation": conversation, "text": text}
    # A key is sent once, however often it is posted. So one request sends, waits and retries.
    while True:
        try:
            response = gateway.post("/v1/messages?wait=30s", json=body)
        except httpx.TransportError:
            response = None
        if response is None or response.is_server_error:
            print("the gateway is not available; trying again", file=sys.stderr)
            time.sleep(1)
        elif response.status_code == 200:
            message: Message = response.json()
            return message
        elif response.status_code != 202:
            raise RuntimeError(response.text)


if __name__ == "__main__":
    message = send(*sys.argv[1:])
    # An unknown message may have gone out: do not send it again under a new key.
    print(message["key"], message["verdict"])
