"""What a turn is told about the place where it works: the system, the folder, its rules and git's state."""

import sys
from functools import cached_property
from pathlib import Path

from scrubjay.cli.client import Json
from scrubjay.cli.output import note
from scrubjay.cli.terminal.local import files, git
from scrubjay.cli.terminal.local.secret_files import holds_secrets
from scrubjay.cli.terminal.session import Session
from scrubjay.domain.errors import Invalid

_MAX_CHARACTERS = 20_000
_RULE_FILES = ("[Aa][Gg][Ee][Nn][Tt][Ss].[Mm][Dd]", "[Cc][Ll][Aa][Uu][Dd][Ee].[Mm][Dd]")
_SYSTEMS = {"linux": "Linux", "darwin": "macOS", "win32": "Windows"}
_CODING = (
    "For work on code: read before you edit, keep changes small and in the style around them, and run the tests. "
    "Commit only when asked."
)
_PLANNING = (
    "Plan mode: change nothing. Read files and run read-only commands, then reply with a short, numbered plan "
    "for the user to approve."
)


class Instructions:
    """One turn's. The files are read once, so that all its steps share a prompt prefix."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def text(self) -> str:
        """For the system message. It stays the same while the user stays in one folder."""
        session = self._session
        if session.small_model:
            return self._rules
        place = f"The user is at a terminal on {_SYSTEMS.get(sys.platform, sys.platform)}, in {session.folder}."
        planning = _PLANNING if session.permissions.mode == "plan" else ""
        return "\n\n".join(filter(None, [f"{place} Paths start there. {_CODING}", self._rules, planning]))

    def news(self) -> list[Json]:
        """A message with what often changes, if it has. At the history's end, it leaves the cached prefix whole."""
        session = self._session
        parts = [self.text if session.is_letta else "", "" if session.small_model else git.state(session.folder)]
        text, told = "\n\n".join(filter(None, parts)), session.last_news
        session.last_news = text
        content = "\n".join(filter(None, [self._undone(), text if text != told else ""]))
        return [{"role": "system", "content": content}] if content else []

    def _undone(self) -> str:
        if not self._session.state.read()[1].get("undone"):
            return ""
        with self._session.state.change() as (_, folder):
            return f"The user took back your edits to: {folder.pop('undone', '')}"

    @cached_property
    def _rules(self) -> str:
        session = self._session
        folders = git.folders_from_root(session.folder)
        room = session.context_window // 8 if session.small_model else _MAX_CHARACTERS
        found = [rules for folder in folders if (rules := _read(folder, folders[0], session.permissions.home))]
        shown = {}
        for index, (path, text) in enumerate(sorted(found, key=lambda rules: len(rules[1]))):  # each gets its share
            shown[path] = files.shorten(text, max(room // (len(found) - index), 2))
            room -= len(shown[path])
        return "\n\n".join(f"Follow {path}:\n{shown[path]}" for path, _ in found)


def _read(folder: Path, root: Path, home: Path) -> tuple[Path, str] | None:
    for path in (path for pattern in _RULE_FILES for path in sorted(folder.glob(pattern))):
        try:
            # A cloned repository could link the name to any file of the user's.
            if not path.resolve().is_relative_to(root.resolve()):
                raise Invalid("it links to a file outside the folder.")
            if holds_secrets(path, home):
                raise Invalid("it links to a file that may hold secrets.")
            if text := files.read_text(path).strip():
                return path, text
        except (Invalid, OSError, RuntimeError) as error:
            note(f"Skipped {path.name}: {error}")
    return None
