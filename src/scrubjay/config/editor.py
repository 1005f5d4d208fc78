"""Changes scrubjay.toml, and keeps its comments and layout. Put `node_config.check_config` between the two steps."""

import os
import stat
from collections.abc import Mapping, MutableMapping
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
    import tomlkit

    text = Config(path, read_text(path)).text if os.path.lexists(path) else ""
    for key, value in changes.items():
        # Parsed anew each time, as tomlkit loses track of tables that are spread over the file.
        document = tomlkit.parse(text.replace("\r\n", "\n"))
        _change(document, key, value)
        text = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    return Config(path, text)


def save_config(config: Config) -> None:
    path = config.path
    try:
        make_private_folder(path.parent)
        write_durably(path, config.text.encode(), stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600)
    except OSError as error:
        raise ConfigError(f"Can't write the config file {path}: {error.strerror}.") from error
    except UnicodeEncodeError:
        raise ConfigError("A value is not valid UTF-8 text.") from None


def _change(table: Any, key: KeyPath, value: Any) -> None:
    part: Any
    for depth, part in enumerate(key):
        if not isinstance(table, list if isinstance(part, int) else MutableMapping):
            raise ConfigError(f"{dotted(key[:depth])} is not a {'list' if isinstance(part, int) else 'table'}.")
        if key[:depth] == ("agents",):  # an agent's name may be written in any letter case
            part = next((name for name in table if name.lower() == str(part).lower()), part)
        rest = key[depth + 1 :]
        if not (part < len(table) if isinstance(part, int) else part in table):
            if value is not None:
                _add(table, part, _nested(rest, value), key[:depth])
            return
        if rest:
            table = table[part]
        elif value is None:
            del table[part]
        else:
            table[part] = value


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
