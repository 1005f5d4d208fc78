"""Manage named API keys."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, segment
from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_list, say


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    creating = add("create", create)
    creating.add_argument("name", help="1 to 64 of a-z, 0-9, _ and -")
    creating.add_argument("--project", default="default", help="all that the key can see (default: default)")
    creating.add_argument("--rights", choices=["full", "read", "metrics"], default="full", help="default: full")
    creating.add_argument("--rate-limit", type=int, metavar="N", help="requests a minute (default: no limit)")
    creating.add_argument("--expires", metavar="TIME", help="such as 2027-06-30 or 2027-06-30T12:00Z")
    add("list", list_keys).add_argument("--project")
    add("revoke", revoke).add_argument("key", help="its name or id")


def create(
    server: Client, as_json: bool, name: str, project: str, rights: str, rate_limit: int | None, expires: str | None
) -> None:
    """Make a key and print it. It can't be shown again."""
    from datetime import datetime

    try:
        expires_at = datetime.fromisoformat(expires).astimezone().isoformat() if expires else None
    except (ValueError, OverflowError):
        raise UsageError(f"{expires!r} is not a time such as 2027-06-30 or 2027-06-30T12:00Z.") from None
    body = {"name": name, "project": project, "rights": rights, "rate_limit": rate_limit, "expires_at": expires_at}
    key = server.post("/v1/keys/", body)
    if as_json:
        return print_json(key)
    note(f"Made the key {name}, with {rights} rights in the project {project}. It can't be shown again.")
    return say(key["key"])


def list_keys(server: Client, as_json: bool, project: str | None) -> None:
    """List the keys, revoked ones included."""
    keys = server.get("/v1/keys/", project=project)
    rows = [
        [key["name"], key["project"], key["rights"], f"...{key['hint']}", key["rate_limit"]]
        + [local_time(key[time]) for time in ("expires_at", "revoked_at")]
        for key in keys
    ]
    headers = ["name", "project", "rights", "key", "per minute", "expires", "revoked"]
    print_list(keys, as_json, headers, rows, "No keys.")


def revoke(server: Client, key: str) -> None:
    """Stop a key and its access tokens from working, at once and on every node."""
    note(f"Revoked the key {server.delete(f'/v1/keys/{segment(key)}')['name']}.")
