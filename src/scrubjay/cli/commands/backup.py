"""Copy the store, workspaces, skills and config to a file, while the server runs."""

import os
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.command import command
from scrubjay.cli.output import note
from scrubjay.cli.store_file import add_config_option, add_db_option, config_in_use, store_file
from scrubjay.domain.home import expanded, home_folder

_LISTED = 10


def configure(parser: ArgumentParser) -> None:
    command(parser, backup).add_argument("file", type=Path, metavar="FILE", help="a new file")
    add_db_option(parser)
    add_config_option(parser)


def backup(file: Path, db: str | None, config: Path | None) -> None:
    from scrubjay.store.backup.snapshot import back_up
    from scrubjay.store.connect import key_file
    from scrubjay.transfer.backup.files import Installation, add_files

    store, file = store_file(db), expanded(file)
    installation, added = Installation(home_folder(os.environ), store, config_in_use(config)), list[Path]()
    has_key = back_up(store, file, lambda draft: added.extend(add_files(draft, installation, note)))
    note(f"Copied {store} to {file} ({file.stat().st_size / 1e6:.1f} MB) and checked the copy.")
    if added:
        more = f" and {len(added) - _LISTED} more" if len(added) > _LISTED else ""
        note(f"It also holds {', '.join(map(str, added[:_LISTED]))}{more}.")
    if has_key:
        note(f"{key_file(file)} decrypts the secrets in it. Keep it too, and keep it private.")
