"""scripts/check_sql.py keeps SQL inside store/."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_sql.py"


def check(package, path, source):
    (package / path).parent.mkdir(exist_ok=True)
    (package / path).write_text(source)
    return subprocess.run([sys.executable, SCRIPT, package], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ('query = "SELECT data FROM runs"', "SQL"),
        ('query = f"DELETE FROM {table}"', "SQL"),
        ('shed(tx, "archive_id = ?", id)', "SQL"),
        ("RUNS.select(tx, condition)", "raw query"),
        ("files.FOLDERS.first(tx, condition)", "raw query"),
        ("self._tx.rows(query)", "raw query"),
        ("lock(tail=tx.for_update)", "raw query"),
        ("Where(condition)", "raw query"),
        ("from scrubjay.store.sql import marks", "raw query"),
    ],
)
def test_sql_and_raw_queries_are_refused_outside_the_store(tmp_path, source, kind):
    assert check(tmp_path, "store/queries.py", source).returncode == 0
    refused = check(tmp_path, "api/routes.py", source)
    assert refused.returncode == 1
    assert f"routes.py:1: {kind}" in refused.stdout


def test_prose_and_named_queries_pass(tmp_path):
    source = '"""Runs no SELECT x FROM y."""\nask("Select one from the list?")\nlines.insert(0, RUNS.get(tx, id))\n'
    assert check(tmp_path, "api/routes.py", source).returncode == 0
