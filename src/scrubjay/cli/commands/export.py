"""Write an agent to an agent file."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, printable
from scrubjay.cli.terminal.local.files import write_atomically
from scrubjay.domain.home import expanded


def configure(parser: ArgumentParser) -> None:
    command(parser, export)
    parser.add_argument("agent", metavar="AGENT", help="its name or id")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="where to write it (default: stdout)")
    parser.add_argument("--conversation", metavar="ID", help="export this conversation as the agent's only history")
    parser.add_argument("--no-messages", action="store_true", help="leave out messages and earlier block versions")


def export(client: Client, agent: str, output: Path | None, conversation: str | None, no_messages: bool) -> None:
    path = f"/v1/agents/{client.agent(agent)['id']}/export"
    query = {"conversation_id": conversation, "scrub_messages": no_messages}
    data = client.with_timeout(None).raw("GET", path, None, "", **query)
    write_export(data, output, " It holds the names of secrets, but not their values.")


def write_export(data: bytes, output: Path | None, remark: str = "") -> None:
    data += b"\n"
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(printable(data.decode()).encode() if sys.stdout.isatty() else data)
        return
    output = expanded(output)
    if output.is_file() and not output.is_symlink() and os.access(output, os.W_OK):
        write_atomically(output, data, 0o600)  # a full disk must not cost the earlier export
    else:
        # It holds private memory, so only its owner may read it.
        with open(output, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    note(f"Wrote {output} ({len(data):,} bytes).{remark}")
