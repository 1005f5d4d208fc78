"""Open the web console, signed in."""

import os
from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, say
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    command(parser, console).add_argument("--link", action="store_true", help="print a one-time link instead")


def console(server: Client, link: bool) -> None:
    address = f"{server.url}/#code={server.post('/v1/sign-in-codes')['code']}"
    if not link and _open_in_browser(address):
        return note(f"Opened {server.url}/ in your browser. If it doesn't appear: scrubjay console --link")
    note("Open this link within two minutes. It signs one browser in as the admin.")
    return say(address)


def _open_in_browser(address: str) -> bool:
    """Through a private file, as other users can read a browser's arguments."""
    import html
    import webbrowser

    home = home_folder(os.environ).absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    page = home / "sign-in.html"
    with open(page, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    return webbrowser.open(page.as_uri())
