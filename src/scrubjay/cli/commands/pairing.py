"""Decide who may write to your chat bots."""

from argparse import ArgumentParser, BooleanOptionalAction

from scrubjay.cli.client import Client, segment
from scrubjay.cli.command import group
from scrubjay.cli.output import local_time, note, print_list


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("list", list_pairings).add_argument("channel", nargs="?", help="only this channel's")
    approving = add("approve", approve)
    approving.add_argument("code", help="the code that the bot gave the sender")
    approving.add_argument("--owner", action=BooleanOptionalAction, help="whether the sender is you, even if paired")
    approving.add_argument("--another-account", action="store_true", help="with --owner: add to the present owner")
    add("revoke", revoke).add_argument("id", help="as `pairing list` shows it")


def list_pairings(client: Client, as_json: bool, channel: str | None) -> None:
    """List the requests that wait, and the people who are paired."""
    pairings = list(client.pages("/v1/pairings", channel=channel))
    rows = [
        (
            *(p["id"], p["channel"], p["sender_id"], p["sender_name"]),
            *("owner" if p["owner"] else p["status"], p["code"], local_time(p["expires_at"])),
        )
        for p in pairings
    ]
    headers = ["id", "channel", "sender", "name", "status", "code", "expires"]
    print_list(pairings, as_json, headers, rows, "Nobody has asked.")


def approve(client: Client, code: str, owner: bool | None, another_account: bool) -> None:
    """Let in the sender who was given this code."""
    pairing = client.post("/v1/pairings/approve", {"code": code, "owner": owner, "another_account": another_account})
    right = "is now the owner" if owner else "may now write" if owner is None else "is paired as a user"
    note(f"{pairing['sender_name'] or 'The sender'} ({pairing['sender_id']}) {right} on {pairing['channel']}.")


def revoke(client: Client, id: str) -> None:
    """Turn a request down, or take an approval back."""
    client.delete(f"/v1/pairings/{segment(id)}")
