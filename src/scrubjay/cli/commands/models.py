"""List the models that the server offers."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import print_list


def configure(parser: ArgumentParser) -> None:
    command(parser, list_models)


def list_models(client: Client, as_json: bool) -> None:
    models = client.get("/v1/models/")
    rows = [(model["handle"], model["context_window"], "yes" if model.get("is_default") else "") for model in models]
    print_list(models, as_json, ["handle", "window", "default"], rows, "No models. See: scrubjay doctor")
