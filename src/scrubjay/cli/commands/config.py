"""Read and change scrubjay.toml, and store keys."""

import os
import re
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, say
from scrubjay.cli.secret_input import prompt_secret
from scrubjay.cli.store_file import add_config_option
from scrubjay.domain.errors import ConfigError, NotFound, ScrubjayError
from scrubjay.domain.home import home_folder, make_private_folder, write_durably

if TYPE_CHECKING:
    from scrubjay.config.toml_lines import KeyPath

_PART = re.compile(r"""(?:^|\.)(?:([\w-]+)|"([^"]+)"|'([^']+)')|\[(\d{1,6})\]""")
_KEY_HELP = "such as defaults.model, or cron[0].every"


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    getting, setting = add("get", get), add("set", set_value)
    unsetting, editing = add("unset", unset), add("edit", edit)
    getting.add_argument("key", nargs="?", help=_KEY_HELP)
    for each in (setting, unsetting):
        each.add_argument("key", help=_KEY_HELP)
    setting.add_argument("value", type=str, help="""text, or a TOML value such as 3, true, ["a"] or {add = ["b"]}""")
    for each in (getting, setting, unsetting, editing):
        add_config_option(each)
    for each in (add("set-key", set_key), add("unset-key", unset_key)):
        each.add_argument("name", metavar="NAME", help="the variable that it stands in for, such as EXA_API_KEY")


def get(as_json: bool, key: str | None, config: Path | None) -> None:
    """Print what the file has at a key, or all of it. Keys, headers and `env` values are masked."""
    import json

    import tomlkit

    from scrubjay.cli.config_edits import saved_config
    from scrubjay.config.file import Config
    from scrubjay.config.hidden_values import with_hidden_values
    from scrubjay.context.known_secrets import known_secrets

    saved = saved_config(config)
    mask = known_secrets(saved, os.environ)
    saved = Config(saved.path, with_hidden_values(saved.text))
    if (value := saved.get(_key(key)) if key else saved.data) is None:
        raise NotFound(f"{key} is not set in {saved.path}.")
    if as_json:
        print_json(json.loads(mask(json.dumps(value, default=str))))
    elif isinstance(value, dict):
        say(mask(tomlkit.dumps(value) if key else saved.text).strip())
    else:
        say(mask(value if isinstance(value, str) else tomlkit.item(value).as_string()))


def set_value(key: str, value: str, config: Path | None) -> None:
    """Set a key. The file keeps its comments, and is left as it was if the result would be wrong."""
    from scrubjay.cli.config_edits import change_config

    change_config({_key(key): _value(value)}, given=config)


def unset(key: str, config: Path | None) -> None:
    """Remove a key or a table."""
    from scrubjay.cli.config_edits import change_config, config_file, saved_config

    if saved_config(config).get(_key(key)) is None:
        raise NotFound(f"{key} is not set in {config_file(config)}.")
    change_config({_key(key): None}, given=config)


def edit(config: Path | None) -> None:
    """Open the file in $VISUAL or $EDITOR. It is saved only once it is right."""
    from scrubjay.cli.config_edits import config_file, replace_config
    from scrubjay.config.file import Config, read_text

    path = config_file(config)
    before, draft = _text(path), path.with_name(f"{path.stem}.draft.toml")
    make_private_folder(path.parent)
    if draft.exists():
        note(f"Going on with {draft}. Delete it to start from the saved file.")
    else:
        write_durably(draft, before.encode(), 0o600)
    while True:
        try:
            _run_editor(draft)
            if _text(path) != before:
                before = _text(path)
                raise ConfigError(f"{path} was changed meanwhile. Saving your version would undo that.")
            replace_config(Config(path, read_text(draft)))
            return draft.unlink()
        except ScrubjayError as error:
            if _text(draft) == before:
                draft.unlink(missing_ok=True)
                raise
            if not _try_again(error):
                raise ConfigError(f"{error} Your version is kept in {draft}.") from None


def set_key(name: str) -> None:
    """Store the key of a provider, a channel or web search. It is asked for, or read from stdin."""
    from scrubjay.cli.config_edits import change_config
    from scrubjay.cli.terminal.local.files import read_stdin

    change_config({}, {name: prompt_secret(name) if sys.stdin.isatty() else read_stdin()})
    note(f"Stored {name}. The server uses it in place of that variable.")


def unset_key(name: str) -> None:
    """Delete a stored key."""
    from scrubjay.cli.config_edits import change_config
    from scrubjay.config.stored_keys import read_keys

    if name not in (stored := read_keys(home_folder(os.environ))):
        raise NotFound(f"No key is stored under that name. There are: {', '.join(stored) or 'none'}.")
    change_config({}, {name: None})


def _key(text: str) -> "KeyPath":
    parts = list(_PART.finditer(text))
    if "".join(part[0] for part in parts) != text or text[0] in ".[":
        raise UsageError(f"{text!r} is not a key, {_KEY_HELP}.")
    key: list[str | int] = [int(part[4]) if part[4] else part[1] or part[2] or part[3] for part in parts]
    if key[0] == "agents" and len(key) > 1:
        key[1] = str(key[1]).lower()
    return tuple(key)


def _value(text: str) -> Any:
    import tomllib

    try:
        parsed = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        parsed = {}
    if len(parsed) == 1 and ("#" not in text or text[0] in "[{\"'"):
        return parsed["value"]
    if text.startswith(("[", "{")):
        raise UsageError('That is not a TOML list or table. Text inside one needs quotes, as in \'["a", "b"]\'.')
    return text


def _text(path: Path) -> str:
    from scrubjay.config.file import read_text

    return read_text(path) if os.path.lexists(path) else ""


def _run_editor(path: Path) -> None:
    import shlex
    import subprocess

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if sys.platform == "win32" else "vi")
    quoted = subprocess.list2cmdline([path]) if sys.platform == "win32" else shlex.quote(str(path))
    if status := subprocess.run(f"{editor} {quoted}", shell=True).returncode:
        raise ScrubjayError(f"The editor ({editor}) ended with status {status}. Set EDITOR to choose another.")


def _try_again(error: ScrubjayError) -> bool:
    if not sys.stdin.isatty():
        return False
    note(f"{error}\nEdit it again? [Y/n]")
    return sys.stdin.readline().lower() in ("\n", "y\n", "yes\n")
