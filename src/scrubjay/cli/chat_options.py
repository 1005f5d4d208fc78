"""The options of the chat and of `-p`."""

from argparse import ArgumentParser


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(run=lambda _: parser.print_help())
