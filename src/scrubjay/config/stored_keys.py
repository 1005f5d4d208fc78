"""Keys and tokens that `scrubjay setup` keeps, each under the name of the variable that it stands in for.

They are in a private file of the home folder, which tool code can't read, and never in any process's environment.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.home import make_private_folder, write_durably

FILE_NAME = "credentials.json"
# Read before the stored keys are, or by libraries and child processes.
ENVIRONMENT_ONLY = ("SCRUBJAY_", "LETTA_", "PGPASSWORD", "OTEL_", "HF_")


def read_keys(home: Path) -> dict[str, str]:
    path = home / FILE_NAME
    try:
        keys = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"Can't read the stored keys in {path}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        keys = None
    if not isinstance(keys, dict) or not all(isinstance(value, str) for value in keys.values()):
        raise ConfigError(f"{path} is not a JSON object of names and keys. Delete it, and run: scrubjay setup")
    return keys


def with_keys(keys: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """None removes a key."""
    for name, value in changes.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ConfigError("A stored key has the name of a variable, such as OPENAI_API_KEY.")
        if value is not None and name.startswith(ENVIRONMENT_ONLY):
            raise ConfigError(f"{name} can't be stored. Set it in the server's environment.")
        if value is not None and not value.strip():
            raise ConfigError(f"The value for {name} is empty.")
    return {name: value.strip() for name, value in {**keys, **changes}.items() if value is not None}


def store_keys(home: Path, changes: Mapping[str, str | None]) -> None:
    keys, path = with_keys(read_keys(home), changes), home / FILE_NAME
    try:
        make_private_folder(home)
        write_durably(path, json.dumps(keys, indent=2).encode() + b"\n", 0o600)
    except OSError as error:
        raise ConfigError(f"Can't write {path}: {error.strerror}.") from error
