"""Stop the home folder's server."""

import os
from argparse import ArgumentParser

from scrubjay.cli import local_server
from scrubjay.cli.command import command
from scrubjay.cli.output import note
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    command(parser, stop)


def stop() -> None:
    home = home_folder(os.environ)
    server = local_server.stop(home)
    note(f"Stopped the server at {server.url}." if server else f"No server is running for {home}.")
