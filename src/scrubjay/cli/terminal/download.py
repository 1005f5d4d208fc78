"""Shows the download of a model that runs on the server's own computer."""

import sys

from scrubjay.cli.client import Client
from scrubjay.cli.output import note
from scrubjay.domain.errors import ScrubjayError

_BAR = 30


def fetch_model(client: Client, handle: str) -> None:
    """Returns once the model can answer. The download goes on in the server if this is interrupted."""
    if not handle.startswith("local/"):
        return
    status = client.find("/v1/models/pull", handle=handle)
    if status is None or status["state"] == "ready":
        return
    if status["state"] == "missing":
        note(status["message"])
    last_message, tenths = status["message"] if status["state"] == "missing" else "", 0
    try:
        for status in client.stream("/v1/models/pull", {"handle": handle}):
            if status["state"] == "failed":
                raise ScrubjayError(status["message"])
            if status["state"] == "ready":
                return
            if status["message"] != last_message:
                _draw("")
                note(last_message := status["message"])
                tenths = 0
            if status["state"] == "downloading" and status["total"]:
                share = min(status["done"] / status["total"], 1)
                figures = f"{share:4.0%}  {status['done'] / 1e6:,.0f} of {status['total'] / 1e6:,.0f} MB"
                _draw(f"{'━' * int(share * _BAR):·<{_BAR}} {figures}")
                if not sys.stderr.isatty() and int(share * 10) > tenths:
                    note(figures)
                    tenths = int(share * 10)
    finally:
        _draw("")


def _draw(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
