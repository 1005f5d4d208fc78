"""How the API reads and changes the config file: checked as a whole, applied at once, or not at all."""

import asyncio
import hashlib
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from scrubjay.config.editor import Changes, with_changes
from scrubjay.config.file import Config
from scrubjay.config.hidden_values import with_hidden_values
from scrubjay.config.saving import LOCK_WAIT_SECONDS, KeyChanges, lock_config, save_change
from scrubjay.config.stored_keys import read_keys, with_keys
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import dotted
from scrubjay.context.known_secrets import known_secrets
from scrubjay.domain.errors import ConfigError, Conflict, Invalid, ScrubjayError
from scrubjay.domain.masking import MASKED, SecretMask
from scrubjay.domain.records import Json
from scrubjay.runtime import Node


def revision_of(config: Config) -> str:
    return hashlib.sha256(config.text.encode()).hexdigest()[:16]


def shown_data(node: Node, config: Config) -> Json:
    """The file's values, with `[secret]` wherever `scrubjay config get` has it."""
    mask = SecretMask(known_secrets(config, node.config.environ).secrets, node.snapshot.known_secrets)

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: masked(item) for name, item in value.items()}
        return list(map(masked, value)) if isinstance(value, list) else mask(value) if isinstance(value, str) else value

    return dict(masked(Config(config.path, with_hidden_values(config.text)).data))


async def change_config(node: Node, changes: Changes, keys: KeyChanges, revision: str | None) -> None:
    with await _locked(node.home):
        saved = await asyncio.to_thread(node.saved_config)
        if revision not in (None, revision_of(saved)):
            raise Conflict("The config file has changed since you read it. Read it again.")
        try:
            wanted = await asyncio.to_thread(_edited, node, saved, changes)
            await node.check_config(wanted, with_keys(read_keys(node.home), keys))
            if (await asyncio.to_thread(node.saved_config)).text != saved.text:  # an editor takes no lock
                raise Conflict("The config file was saved meanwhile. Read it again.")
            await _apply(node, wanted, keys)
        except ConfigError as error:
            # The line would be one of a file that was never saved.
            cause = re.sub(rf"^{re.escape(str(saved.path))}, line \d+: ", "", str(error))
            mask = SecretMask([("key", key) for key in keys.values() if key], node.snapshot.known_secrets)
            raise Invalid(f"{mask(cause)} Nothing was changed.") from None


async def _locked(home: Path) -> ExitStack:
    """It waits in no thread, or the waiting requests could take all those that the lock's holder needs."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(Conflict):
            return lock_config(home, wait=0)
        await asyncio.sleep(0.05)
    return lock_config(home, wait=0)


async def _apply(node: Node, wanted: Config, keys: KeyChanges) -> None:
    undo = await asyncio.to_thread(save_change, wanted, keys, node.home)
    try:
        await node.watcher.reload()
    except Exception:
        await asyncio.to_thread(undo.close)
        with suppress(ScrubjayError):
            await node.watcher.reload()
        raise


def _edited(node: Node, saved: Config, changes: Changes) -> Config:
    shown = shown_data(node, saved)
    values = {
        key: _storable(key, value, _at(shown, key), _at(saved.data, key))
        for key, value in changes.items()
        if value is not None
    }
    return with_changes(saved, {key: values.get(key) for key in changes})


def _at(value: Any, key: KeyPath) -> Any:
    with suppress(LookupError, TypeError):
        for part in key:
            value = value[part]
        return value
    return None


def _storable(key: KeyPath, value: Any, shown: Any, saved: Any) -> Any:
    """A value that comes back as it was shown keeps its secrets. A table's nulls are left out, as TOML has none."""

    def inner(part: str | int, item: Any) -> Any:
        return _storable((*key, part), item, _at(shown, (part,)), _at(saved, (part,)))

    if isinstance(value, dict):
        return {name: inner(name, item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [inner(index, item) for index, item in enumerate(value)]
    if value is None:
        raise ConfigError(f"{dotted(key)}: a list can't hold null.")
    if isinstance(value, str) and MASKED in value and not (shown == saved and MASKED in str(saved)):
        if value != shown:
            raise ConfigError(f"{dotted(key)}: {MASKED} stands for a hidden value. Write that value in its place.")
        return saved
    return value
