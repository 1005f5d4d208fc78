"""Asks for and shows the download of a model that runs on the server's own computer."""

import sys
from contextlib import suppress

from scrubjay.cli.client import Client, Json
from scrubjay.cli.output import note
from scrubjay.domain.errors import ScrubjayError

_BAR = 30
_agreed: set[str] = set()  # the handles that the user has said yes to


def _status(client: Client, handle: str) -> Json | None:
    status: Json | None = client.find("/v1/models/pull", handle=handle) if handle.startswith("local/") else None
    return status


def ask_before_download(client: Client, handle: str) -> None:
    """Raises if the model is missing and the person at the terminal doesn't want it. A script is not asked."""
    if handle in _agreed or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return
    if (status := _status(client, handle)) and status["state"] == "missing":
        from prompt_toolkit import PromptSession  # the chat keeps the terminal in a mode that `input` can't read
        from prompt_toolkit.output import create_output

        note(status["message"])
        question = f"Download {status['total'] / 1e9:.1f} GB now? [y/N] "
        with suppress(EOFError):
            if PromptSession[str](output=create_output(sys.stderr)).prompt(question).strip().lower() in ("y", "yes"):
                _agreed.add(handle)
                return
        raise ScrubjayError("Nothing was downloaded. To use another model: scrubjay setup")


def fetch_model(client: Client, handle: str) -> None:
    """Returns once the model can answer. The download goes on in the server if this is interrupted."""
    ask_before_download(client, handle)
    status = _status(client, handle)
    if status is None or status["state"] == "ready":
        return
    if status["state"] == "missing" and handle not in _agreed:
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
