"""Copy the store to a file, while the server runs."""

from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.command import command
from scrubjay.cli.output import note
from scrubjay.cli.store_file import add_db_option, store_file
from scrubjay.domain.home import expanded


def configure(parser: ArgumentParser) -> None:
    command(parser, backup).add_argument("file", type=Path, metavar="FILE", help="a new file")
    add_db_option(parser)


def backup(file: Path, db: str | None) -> None:
    from scrubjay.store.backup import back_up
    from scrubjay.store.opening import key_file

    store, file = store_file(db), expanded(file)
    has_key = back_up(store, file)
    note(f"Copied {store} to {file} ({file.stat().st_size / 1e6:.1f} MB) and checked the copy.")
    if has_key:
        note(f"{key_file(file)} decrypts the secrets in it. Keep it too, and keep it private.")
