"""Where Scrubjay keeps its files."""

import os
from collections.abc import Mapping
from pathlib import Path

from scrubjay.domain.errors import ConfigError


def expanded(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ConfigError(f"{path}: no home folder is known for {Path(path).parts[0]}. Give the full path.") from None


def home_folder(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("SCRUBJAY_HOME"):
        return expanded(chosen).absolute()
    from platformdirs import user_data_path

    return user_data_path("scrubjay", appauthor=False)


def is_file_address(address: str) -> bool:
    return address != ":memory:" and "://" not in address


def store_address(environ: Mapping[str, str], chosen: str | os.PathLike[str] | None = None) -> str:
    """A URL, `:memory:`, or a file's absolute path."""
    address = os.fspath(chosen or environ.get("SCRUBJAY_DB") or home_folder(environ) / "scrubjay.db")
    return str(expanded(address).absolute()) if is_file_address(address) else address
