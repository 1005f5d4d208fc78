"""Paths at which no store can be kept."""

import asyncio
import os

import pytest

from scrubjay.cli import main
from scrubjay.domain.errors import ConfigError
from scrubjay.store.connect import open_sqlite


async def make_store(path):
    await (await open_sqlite(path)).close()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (".", "it is not a file"),
        ("folder", "it is not a file"),
        ("pipe", "it is not a file"),
        ("loop", "symbolic links"),
        ("caf\udce9", "not UTF-8"),
    ],
)
def test_they_are_refused_and_nothing_is_moved(path, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path / "home"))
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    asyncio.run(make_store("good.db"))
    os.mkdir("folder")
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    before = sorted(os.listdir(work))
    for words in ("db restore good.db --db", "db restore --db new.db", "backup --db good.db", "backup new.db --db"):
        assert main([*words.split(), path]) == 1
        assert cause in capsys.readouterr().err
    with pytest.raises(ConfigError, match=cause):
        asyncio.run(make_store(path))
    assert sorted(os.listdir(work)) == before
