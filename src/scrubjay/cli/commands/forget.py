"""Erase a message or a passage for good."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, print_json, print_table, say


def configure(parser: ArgumentParser) -> None:
    command(parser, forget).add_argument("id", help="a message's or a passage's id, as `scrubjay search` shows it")


def forget(client: Client, as_json: bool, id: str) -> None:
    """Erase a message or a passage from the store and its indexes, and name what may still tell of it."""
    done = client.post("/v1/forget", {"id": id})
    if as_json:
        print_json(done)
        return
    copies = len(done["redacted_message_ids"]) + len(done["redacted_schedule_ids"])
    say(f"Erased {id}" + (f", and its copies in {copies} tool calls, results, notes or reminders." if copies else "."))
    rows = [
        *(
            (b["id"], f"block {b['label']}, version {', '.join(map(str, b['versions']))}", b["quotes_it"])
            for b in done["blocks"]
        ),
        *(
            (each["id"], what, each["quotes_it"])
            for key, what in (("summaries", "summary"), ("passages", "passage"), ("schedules", "schedule"))
            for each in done[key]
        ),
        *((message_id, "message", True) for message_id in done["quoting_message_ids"]),
    ]
    if rows:
        say("These may still tell of it:")
        print_table(["id", "what", "quotes it"], [(id, what, "yes" if quotes else "no") for id, what, quotes in rows])
    else:
        say("Nothing else that was stored since seems to tell of it.")
    if not done["log_emptied"]:
        note("The database's own log and old row versions keep it until they are recycled.")
