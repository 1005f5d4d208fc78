"""Manage a project's secrets, and rotate the key that encrypts them."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.client import Client, segment
from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_table
from scrubjay.cli.secret_input import prompt_secret
from scrubjay.cli.store_file import store_in_use
from scrubjay.domain.errors import Invalid


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    setting, _, deleting = add("set", set_secret), add("list", list_secrets), add("delete", delete)
    for each in (setting, deleting):
        each.add_argument("name", metavar="NAME", help="the variable that tools read")
    add("rotate-key", rotate_key).add_argument(
        "--db", metavar="STORE", help="a file or a postgresql:// URL (default: the one that `serve` would use)"
    )


def set_secret(client: Client, name: str) -> None:
    """Give a secret to the tools of every agent in the project. The value is asked for, or read from stdin."""
    from scrubjay.cli.terminal.local.files import read_stdin

    if not (value := prompt_secret(name) if sys.stdin.isatty() else read_stdin()):
        raise UsageError("The value is empty. Type it when asked, or give it on stdin.")
    secret = client.put(f"/v1/secrets/{segment(name)}", {"value": value})
    note(f"Set {name} in the project {secret['project_id']}.")


def list_secrets(client: Client, as_json: bool) -> None:
    """List the project's secrets, without their values."""
    secrets = client.get("/v1/secrets/")
    if as_json:
        return print_json([{field: each for field, each in secret.items() if field != "value"} for secret in secrets])
    return print_table(["name", "changed"], [[s["key"], local_time(s["updated_at"])] for s in secrets], "No secrets.")


def delete(client: Client, name: str) -> None:
    """Delete a secret of the project."""
    client.delete(f"/v1/secrets/{segment(name)}")
    note(f"Deleted {name}.")


def rotate_key(db: str | None) -> None:
    """Encrypt all stored secrets under a new key. On SQLite, stop the server first.

    A store with a key file gets a new one. Otherwise set SCRUBJAY_SECRET_KEY to the new key and
    SCRUBJAY_FALLBACK_SECRET_KEY to the old one.
    """
    import asyncio

    from scrubjay.store.connect import is_postgres, key_file, printable
    from scrubjay.store.vault import secret_keys

    address = store_in_use(db)
    if not is_postgres(address) and not Path(address).is_file():
        raise Invalid(f"There is no store at {printable(address)}.")
    new, old = os.environ.get("SCRUBJAY_SECRET_KEY"), os.environ.get("SCRUBJAY_FALLBACK_SECRET_KEY")
    if (new or old or is_postgres(address)) and (not new or not old or new == old):
        raise UsageError("Set SCRUBJAY_SECRET_KEY to the new key, and SCRUBJAY_FALLBACK_SECRET_KEY to the old one.")
    count = asyncio.run(_rotate(address, secret_keys(os.environ)))
    after = "Servers no longer need the old key." if new else f"The new key is in {key_file(Path(address))}."
    note(f"Records encrypted under the new key: {count}. {after} Earlier backups still need the old one.")


async def _rotate(address: str, keys: str | None) -> int:

    from scrubjay.store.connect import open_database
    from scrubjay.store.key_rotation import reencrypt, rotate_key_file

    db = await open_database(address, keys)
    try:
        return await (reencrypt(db, db.vault) if keys else rotate_key_file(db, Path(address)))
    finally:
        await db.close()
