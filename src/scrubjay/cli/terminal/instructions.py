"""Sends the working folder's AGENTS.md to the agent: once in each conversation, and again when it changes."""

import zlib
from pathlib import Path

from scrubjay.cli.client import Json
from scrubjay.cli.output import note
from scrubjay.cli.terminal.local import files
from scrubjay.cli.terminal.local.secret_files import holds_secrets
from scrubjay.cli.terminal.session import Session
from scrubjay.domain.errors import Invalid

_MAX_CHARACTERS = 20_000


class FolderInstructions:
    """`messages` is empty if the conversation already has the current text."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.messages: list[Json] = []
        text = _read(session.folder, session.permissions.home)
        limit = session.context_window // 8 if session.small_model else _MAX_CHARACTERS
        self._version = f"{session.agent_id} {session.conversation_id} {zlib.crc32(text.encode())}"
        if text and session.state.read()[1].get("briefed") != self._version:
            content = f"The user works in {session.folder}. Follow its AGENTS.md:\n\n{files.shorten(text, limit)}"
            self.messages.append({"role": "system", "content": content})

    def mark_sent(self) -> None:
        if self.messages:
            with self._session.state.change() as (_, folder):
                folder["briefed"] = self._version


def _read(folder: Path, home: Path) -> str:
    for path in sorted(folder.glob("[Aa][Gg][Ee][Nn][Tt][Ss].[Mm][Dd]")):
        try:
            # A cloned repository could link the name to any file of the user's.
            if not path.resolve().is_relative_to(folder.resolve()):
                raise Invalid("it links to a file outside the folder.")
            if holds_secrets(path, home):
                raise Invalid("it links to a file that may hold secrets.")
            return files.read_text(path).strip()
        except (Invalid, OSError, RuntimeError) as error:
            note(f"Skipped {path.name}: {error}")
    return ""
