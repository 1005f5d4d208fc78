"""Samples and outside suites that live beside the project, in ../shared or the folder that SCRUBJAY_SHARED names."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("SCRUBJAY_SHARED") or Path(__file__).resolve().parents[3] / "shared")


def shared_path(relative):
    path = FOLDER / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path
