"""Changes scrubjay.toml, and keeps its comments and layout. Put `node_config.check_config` between the two steps."""

import os
import stat
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from scrubjay.config.file import Config, read_text
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import dotted
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.home import make_private_folder, write_durably

Changes = Mapping[KeyPath, Any]  # the new value of each key; None removes it


def edited(path: Path, changes: Changes) -> Config:
    """The file as it would be. An index at the end of a list appends to it."""
    return with_changes(Config(path, read_text(path) if os.path.lexists(path) else ""), changes)


def with_changes(config: Config, changes: Changes) -> Config:
    text = config.text
    for key, value in changes.items():
        text = _with_change(text, key, value)
    return Config(config.path, text)


def save_config(config: Config) -> None:
    """As UTF-8, with the line ends and the permissions that the file had."""
    path, text, mode = config.path, config.text, 0o600
    try:
        if path.exists():
            text = text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text
            mode = stat.S_IMODE(path.stat().st_mode)
        make_private_folder(path.parent)
        write_durably(path, text.encode(), mode)
    except OSError as error:
        raise ConfigError(f"Can't write the config file {path}: {error.strerror}.") from error
    except UnicodeEncodeError:
        raise ConfigError("A value is not valid UTF-8 text.") from None


def _with_change(text: str, key: KeyPath, value: Any) -> str:
    """Under a dotted key tomlkit puts a new table in the wrong place, so the result is read back and compared."""
    import tomlkit

    def inline(value: Any) -> Any:
        return tomlkit.item([value, 0])[0]  # in a mixed array, every table is written inline

    _change(expected := tomllib.loads(text), key, value, deepcopy)
    for styled in (deepcopy, inline):
        with suppress(ValueError, KeyError, TypeError):
            _change(document := tomlkit.parse(text), key, value, styled)
            found = tomllib.loads(result := tomlkit.dumps(document))
            if found == expected or (value is None and _without_empty(found) == _without_empty(expected)):
                return _above_heading_comments(text, result)
    raise ConfigError(f"{dotted(key)} can't be written into the file as it is laid out. Use: scrubjay config edit")


def _above_heading_comments(old: str, new: str) -> str:
    """tomlkit adds a key at its table's very end, below the comments that introduce the next table."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    at = top = next((index for index, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), len(before))
    added = after[at : at + len(after) - len(before)]
    if after != before[:at] + added + before[at:] or not "".join(before[at:]).startswith("["):
        return new
    while top and before[top - 1].startswith("#"):
        top -= 1
    while top < at and top and not before[top - 1].strip():
        top -= 1
    moved = "".join(before[:top] + added + before[top:])
    with suppress(ValueError):  # a line that starts with # may be inside a string
        if tomllib.loads(moved) == tomllib.loads(new):
            return moved
    return new


def _without_empty(table: Any) -> Any:
    """A table that has no header of its own goes with its last key."""
    if not isinstance(table, dict):
        return table
    return {name: kept for name, value in table.items() if (kept := _without_empty(value)) not in ({}, [])}


def _change(table: Any, key: KeyPath, value: Any, styled: Callable[[Any], Any]) -> None:
    part: Any
    for depth, part in enumerate(key):
        if not isinstance(table, list if isinstance(part, int) else MutableMapping):
            raise ConfigError(f"{dotted(key[:depth])} is not a {'list' if isinstance(part, int) else 'table'}.")
        if key[:depth] == ("agents",):  # an agent's name may be written in any letter case
            part = next((name for name in table if name.lower() == str(part).lower()), part)
        rest = key[depth + 1 :]
        if not (part < len(table) if isinstance(part, int) else part in table):
            if value is not None:
                _add(table, part, styled(_nested(rest, value)), key[:depth])
            return
        if rest:
            table = table[part]
        elif value is None:
            del table[part]
        else:
            table[part] = styled(value)


def _add(parent: Any, part: str | int, value: Any, at: KeyPath) -> None:
    if isinstance(part, str):
        parent[part] = value
    elif part == len(parent):
        parent.append(value)
    else:
        raise ConfigError(f"{dotted(at)} has {len(parent)} items, so the next one is [{len(parent)}].")


def _nested(key: KeyPath, value: Any) -> Any:
    for part in reversed(key):
        if isinstance(part, int) and part:
            raise ConfigError(f"A new list starts at [0], not [{part}].")
        value = [value] if isinstance(part, int) else {part: value}
    return value
