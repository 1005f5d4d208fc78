"""Where Scrubjay keeps its files."""

from collections.abc import Mapping
from pathlib import Path


def home_folder(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("SCRUBJAY_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("scrubjay", appauthor=False)
