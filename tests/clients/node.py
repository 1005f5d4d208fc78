"""Runs a script against the JavaScript clients of package.json."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

MODULES = os.environ.get("SCRUBJAY_TEST_NODE_MODULES")

needs_node = pytest.mark.skipif(not MODULES, reason="set SCRUBJAY_TEST_NODE_MODULES, with Node 22 on the PATH")


def run_node(script: Path, folder: Path, *args: str):
    """The JSON that the script prints. It runs in `folder`, where Node finds the modules."""
    if not (folder / "node_modules").exists():
        (folder / "node_modules").symlink_to(Path(MODULES).resolve())
    command = ["node", shutil.copy(script, folder), *args]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
