"""An agent's folder, and the files in it that become part of its system message."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from scrubjay.context.workspace import files
from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.home import make_private_folder
from scrubjay.domain.runs import ContextRequest
from scrubjay.tools.shared_files import INSTRUCTIONS, is_shared

TEMPLATES = Path(__file__).parent / "templates"
MAX_FILE_BYTES = 2 * 1024 * 1024

_USER = "USER.md"
_CORE = (*INSTRUCTIONS, _USER)
_SEEDED = (*_CORE, "HEARTBEAT.md")
_FIRST_RUN, _MEMORY = "BOOTSTRAP.md", "MEMORY.md"
_SMALLEST_BUDGET = 64

_text_cache = files.FileCache[str]()


@dataclass(frozen=True, slots=True)
class BootstrapFile:
    name: str
    text: str | None  # None if it is missing
    path: Path | None = None
    truncated: bool = False
    problem: str | None = None  # why a file that is there counts as missing

    @property
    def status(self) -> Literal["loaded", "truncated", "missing"]:
        return "missing" if self.text is None else "truncated" if self.truncated else "loaded"


def open_workspace(folder: Path, seed: bool) -> tuple[BootstrapFile, ...]:
    """Creates what is missing, never overwriting, and reads the files whole."""
    try:
        make_private_folder(folder)
    except (OSError, ValueError) as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise Invalid(f"Can't use {folder} as a workspace: {reason}.") from error
    if seed:
        _seed(folder)
    names = files.names_in(folder)
    wanted = (*_SEEDED, _FIRST_RUN, *([_MEMORY] if files.named(names, _MEMORY) else []))
    return tuple(_load(folder, name, _file_for(name, names)) for name in wanted)


def _file_for(name: str, names: list[str]) -> str | None:
    return files.named(names, name) or (files.named(names, "CLAUDE.md") if name == "AGENTS.md" else None)


def shared_among(folder: Path, found: Iterable[BootstrapFile]) -> tuple[BootstrapFile, ...]:
    """Those of a workspace's files that every scope is shown."""
    problem = "It leads to a file that only the owner may read."
    return tuple(
        file if file.path and is_shared(folder, file.path) else replace(file, text=None, problem=problem)
        for file in found
        if file.name in INSTRUCTIONS
    )


async def own_notes(folder: Path) -> tuple[BootstrapFile, ...]:
    """The files of a scope's folder. They are not cached, since there may be very many scopes."""

    def read() -> tuple[BootstrapFile, ...]:
        names = files.names_in(folder)
        wanted = (_USER, _MEMORY) if files.named(names, _MEMORY) else (_USER,)
        return tuple(_load(folder, name, files.named(names, name), cached=False) for name in wanted)

    return await asyncio.to_thread(read) if os.path.isdir(folder) else read()


def _seed(folder: Path) -> None:
    names = files.names_in(folder)
    missing = [name for name in (*_SEEDED, _MEMORY) if not _file_for(name, names)]
    is_new = len(missing) > len(_SEEDED) and not files.named(names, _FIRST_RUN)
    for name in [name for name in missing if name != _MEMORY] + [_FIRST_RUN] * is_new:
        # Another node may be first, or the folder may be read-only. A file that stays absent is shown as missing.
        with suppress(OSError), open(folder / name, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write((TEMPLATES / name).read_bytes())


def _load(folder: Path, name: str, found: str | None, *, cached: bool = True) -> BootstrapFile:
    path = folder / (found or name)
    if found is None:
        return BootstrapFile(name, None, path)

    def read() -> str:
        return files.read_text(path, MAX_FILE_BYTES, within=folder).strip()

    try:
        return BootstrapFile(name, _text_cache.get(path, None, read) if cached else read(), path)
    except OSError as error:
        return BootstrapFile(name, None, path, problem=f"{error.strerror}.")
    except ScrubjayError as error:
        return BootstrapFile(name, None, path, problem=str(error))


def visible_to(request: ContextRequest, session_key: str, found: Iterable[BootstrapFile]) -> list[BootstrapFile]:
    # A job that runs in an ordinary conversation keeps that conversation's files, so its prompt stays the same.
    if request.entry == "subagent" or session_key.startswith("cron:"):
        return [file for file in found if file.name in _CORE]
    return list(found)


def edited(found: Iterable[BootstrapFile], texts: object) -> list[BootstrapFile]:
    """The files as a `bootstrap` hook left them."""
    if not isinstance(texts, dict) or not all(isinstance(text, str | None) for text in texts.values()):
        raise Invalid("A bootstrap hook must return None, or a dict of file names and texts.")
    known = {file.name: file for file in found}
    return [replace(known.get(name) or BootstrapFile(str(name), None), text=text) for name, text in texts.items()]


def fit(found: Iterable[BootstrapFile], file_limit: int, total_limit: int) -> tuple[BootstrapFile, ...]:
    """Shortens long files, and leaves out those for which no room is left."""
    kept = []
    for file in found:
        if total_limit < _SMALLEST_BUDGET:
            break
        limit = min(file_limit, total_limit)
        if file.text is not None and len(file.text) > limit:
            file = replace(file, text=_shorten(file.text, limit), truncated=True)
        total_limit -= len(file.text or "")
        kept.append(file)
    return tuple(kept)


def _shorten(text: str, limit: int) -> str:
    head, tail = limit * 7 // 10, limit * 2 // 10
    marker = f"\n[... {len(text) - head - tail} characters left out ...]\n"
    if head + len(marker) + tail > limit:
        marker = "…"
    return text[:head] + marker + text[len(text) - tail :]


def render(found: Sequence[BootstrapFile]) -> str:
    if not found:
        return ""
    parts = ["<workspace_files>", "These files in your workspace hold your standing instructions and notes."]
    for file in found:
        opening = f'<file name="{file.name}"'
        parts.append(f'{opening} missing="true"/>' if file.text is None else f"{opening}>\n{file.text}\n</file>")
    return "\n".join([*parts, "</workspace_files>"])
