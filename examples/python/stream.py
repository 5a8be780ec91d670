"""Prints every event, and resumes where it stopped: python stream.py POSITION_FILE"""

import sys
import time
from pathlib import Path

import httpx
from httpx_sse import connect_sse

from gateway import gateway


def follow(position: Path) -> None:
    headers = {"Last-Event-ID": position.read_text()} if position.exists() else {}
    with connect_sse(gateway, "GET", "/v1/events", headers=headers) as source:
        source.response.raise_for_status()
        print("connected", file=sys.stderr)
        for event in source.iter_sse():
            # The first frame has only an id: the position at which the stream starts.
            if event.data:
                print(event.event, event.data, flush=True)
            # A real program stores the id in the same transaction as the event's effect.
            if event.id:
                position.write_text(event.id)


if __name__ == "__main__":
    while True:
        try:
            follow(Path(sys.argv[1]))
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error:
                raise
            print(f"disconnected: {error}", file=sys.stderr)
        time.sleep(1)
