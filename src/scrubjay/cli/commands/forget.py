"""Erase a message or a passage for good."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, print_json, print_table, say


def configure(parser: ArgumentParser) -> None:
    command(parser, forget).add_argument("id", help="a message's or a passage's id, as `scrubjay search` shows it")


def forget(client: Client, as_json: bool, id: str) -> None:
    """Erase a message or a passage from the store and its indexes, and name what was written since."""
    done = client.post("/v1/forget", {"id": id})
    if as_json:
        print_json(done)
        return
    copies = len(done["redacted_message_ids"])
    say(f"Erased {id}" + (f", and its copies in {copies} tool calls, results or notes." if copies else "."))
    rows = [
        *(
            (b["id"], f"block {b['label']}, version {', '.join(map(str, b['versions']))}", b["quotes_it"])
            for b in done["blocks"]
        ),
        *((summary["id"], "summary", summary["quotes_it"]) for summary in done["summaries"]),
        *((message_id, "message", True) for message_id in done["quoting_message_ids"]),
    ]
    if rows:
        say("These may still tell of it:")
        print_table(["id", "what", "quotes it"], [(id, what, "yes" if quotes else "no") for id, what, quotes in rows])
    else:
        say("No block or summary was written since.")
    if not done["log_emptied"]:
        note("The database's own log and old row versions keep it until they are recycled.")
