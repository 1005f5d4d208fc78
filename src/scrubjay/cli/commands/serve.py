"""Run the server."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from scrubjay.cli.command import command
from scrubjay.cli.errors import EXIT_STORE_IN_USE
from scrubjay.cli.output import note
from scrubjay.cli.terminal.options import positive
from scrubjay.domain.errors import ConfigError, StoreInUse
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    command(parser, run)
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=_port, help="the port, or 0 for any free one (default: 8283)")
    parser.add_argument("--db", help="a file, :memory: or a postgresql:// URL (default: scrubjay.db in SCRUBJAY_HOME)")
    parser.add_argument("--config", type=Path, metavar="FILE", help="default: scrubjay.toml in SCRUBJAY_HOME")
    parser.add_argument("--workers", type=positive, metavar="N", help="server processes; more than one need PostgreSQL")


def run(host: str | None, port: int | None, db: str | None, config: Path | None, workers: int | None) -> int:
    from scrubjay.api.server import serve

    os.umask(0o077)
    try:
        serve(host=host, port=port, db=db, config=config, workers=workers)
    except ConfigError as error:
        from scrubjay.cli.local_server import running

        note(f"scrubjay: {error}")
        if server := running(home_folder(os.environ)):  # as when an earlier command started one in the background
            note(f"The home folder's server already runs at {server.url}.")
        return EXIT_STORE_IN_USE if isinstance(error, StoreInUse) else 1
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)
