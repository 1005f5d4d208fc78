"""Start the server at each login, with systemd or launchd."""

import os
from argparse import ArgumentParser

from scrubjay.cli import service
from scrubjay.cli.command import group
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("install", install)
    add("uninstall", uninstall)


def install() -> None:
    """Make a service of your own user, and hand the server over to it."""
    service.install(home_folder(os.environ))


def uninstall() -> None:
    """Stop the service and remove it."""
    service.uninstall(home_folder(os.environ))
