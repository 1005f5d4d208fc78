"""The admin keys that a server makes for itself, for callers that the system can't identify."""

import logging
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

KEY_FILE = "admin.key"


@dataclass(frozen=True, slots=True)
class LocalKeys:
    """Commands get `session`, so a program that later takes the port learns nothing of use."""

    session: str  # works until the server ends
    persistent: str | None = None  # the content of KEY_FILE, on a server that was given no key


def new_session_key() -> str:
    return secrets.token_hex(24)


def persistent_key(home: Path) -> str | None:
    """Makes the file if it is missing. Of several processes that do so at once, all get the same key."""
    path = home / KEY_FILE
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
                print(secrets.token_hex(24), file=draft, flush=True)
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        return path.read_text(errors="replace").strip() or None
    except OSError as error:
        log.warning("There is no key for callers that can't be identified. %s: %s.", path, error.strerror)
        return None
