"""Show whether each chat channel is connected."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import print_list


def configure(parser: ArgumentParser) -> None:
    command(parser, list_channels)


def list_channels(client: Client, as_json: bool) -> None:
    channels = client.get("/v1/channels")
    columns = ["name", "kind", "agent", "state", "detail"]
    rows = [[channel[column] for column in columns] for channel in channels]
    print_list(channels, as_json, columns, rows, "No channels. To add one: scrubjay setup")
