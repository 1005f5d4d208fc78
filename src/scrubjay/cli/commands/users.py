"""List, export and erase the people whom the agents serve."""

from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.client import Client, segment
from scrubjay.cli.command import group
from scrubjay.cli.commands.export import write_export
from scrubjay.cli.output import confirm, local_time, note, print_list


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("list", list_users)
    exporting = add("export", export)
    exporting.add_argument("user", metavar="ID")
    exporting.add_argument("-o", "--output", type=Path, metavar="FILE", help="where to write it (default: stdout)")
    erasing = add("erase", erase)
    erasing.add_argument("user", metavar="ID")
    erasing.add_argument("-y", "--yes", action="store_true", help="don't ask")


def list_users(client: Client, as_json: bool) -> None:
    """List the users, newest first."""
    users = list(client.pages("/v1/users/"))
    rows = [(user["id"], user["name"], user["timezone"], local_time(user["created_at"])) for user in users]
    print_list(users, as_json, ["id", "name", "time zone", "first seen"], rows, "No users yet.")


def export(client: Client, user: str, output: Path | None) -> None:
    """Write all that is held about a user, as JSON."""
    write_export(client.with_timeout(None).raw("GET", f"/v1/users/{segment(user)}/export", None, ""), output)


def erase(client: Client, user: str, yes: bool) -> None:
    """Erase all that is held about a user. It can't be undone."""
    if not yes:
        confirm(f"Erase all that is held about {user}, for good?")
    client.with_timeout(None).delete(f"/v1/users/{segment(user)}")
    note(f"Erased {user}. Backups and exports that you made earlier still hold their data.")
