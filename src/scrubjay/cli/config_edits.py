"""How commands change the config and the stored keys: checked as a whole, applied at once, or not at all."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from scrubjay.cli import local_server
from scrubjay.cli.output import note
from scrubjay.cli.store_file import config_in_use
from scrubjay.config.editor import Changes, edited
from scrubjay.config.file import Config, config_path, load_config
from scrubjay.config.saving import KeyChanges, lock_config, save_change
from scrubjay.config.stored_keys import read_keys, with_keys
from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.errors import ConfigError, ScrubjayError, StoreInUse
from scrubjay.domain.home import home_folder, store_address

RESTART = "Run scrubjay stop; the next command starts it again."

Verify = Callable[[], None]  # tries the change once it is in force, and raises to have it undone


def config_file(given: Path | None = None) -> Path:
    """The file that the home folder's server reads."""
    return config_path(config_in_use(given), home_folder(os.environ))


def saved_config(given: Path | None = None) -> Config:
    return load_config(config_in_use(given), home_folder(os.environ))


def change_config(
    changes: Changes, keys: KeyChanges | None = None, given: Path | None = None, verify: Verify | None = None
) -> None:
    """Raises ConfigError, with nothing changed, if the result is wrong. A running server has it on return."""
    with lock_config(home_folder(os.environ)):
        _replace(edited(config_file(given), changes), keys or {}, verify)


def replace_config(config: Config) -> None:
    with lock_config(home_folder(os.environ)):
        _replace(config, {}, None)


def _replace(config: Config, keys: KeyChanges, verify: Verify | None) -> None:
    home = home_folder(os.environ)
    server = local_server.running(home) if config.path == config_file() else None
    new_keys = with_keys(read_keys(home), keys)
    try:
        _check(config, new_keys, has_server=server is not None)
        with ExitStack() as undo:
            if server:
                undo.callback(_reload_quietly, server)
            undo.push(save_change(config, keys, home))
            status = server.client().post("/v1/config/reload") if server else {}
            if verify:
                verify()
            undo.pop_all()
    except ScrubjayError as error:
        is_older = isinstance(error, ApiError) and error.status == 404
        cause = f"The running server is of an earlier release. {RESTART}" if is_older else error
        raise ConfigError(f"{cause} Nothing was changed.") from None
    if waiting := status.get("needs_restart"):
        note(f"These take effect only after a restart: {', '.join(waiting)}. {RESTART}")


def _check(config: Config, keys: Mapping[str, str], has_server: bool) -> None:
    import asyncio

    from scrubjay.node_config import check_agent_names, check_config  # takes half a second

    home = home_folder(os.environ)
    try:
        checked = check_config(config, keys, home, os.environ)
    except ConfigError:
        if has_server:
            try:
                check_config(saved_config(), read_keys(home), home, os.environ)
            except ConfigError:
                return  # the saved file fails too, perhaps for lack of a variable that the server has
        raise
    # Another file may be for another store, and a store that is in use can't be asked.
    if not has_server and config.path == config_file():
        with suppress(StoreInUse):
            asyncio.run(check_agent_names(checked, store_address(os.environ)))


def _reload_quietly(server: local_server.LocalServer) -> None:
    with suppress(ScrubjayError):
        server.client().post("/v1/config/reload")
