import io
import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from scrubjay.cli.entry import main
from scrubjay.context.skills import sources
from scrubjay.context.skills.files import find_skills, with_arguments

TIDES = "---\nname: tides\ndescription: Tide times.\nmetadata: {scrubjay: {requires: {env: [TIDE_KEY]}}}\n---\nLook."


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path / "home"))
    root = tmp_path / "home/skills"
    return lambda: sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "pack"
    files = {
        "skills/sea/tides/SKILL.md": TIDES,
        "skills/sea/tides/bin/run.sh": f"#!/bin/sh\ntouch {tmp_path}/ran",
        "skills/sea/tides/.env": "KEY=1",
        ".claude/skills/odd/SKILL.md": "---\nname: ../../Odd Name\ndescription: Odd.\n---\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "skills/sea/tides/bin/run.sh").chmod(0o755)
    (tmp_path / "private").write_text("mine")
    return root


@pytest.mark.parametrize("form", ["folder", "zip", "gztar", "git"])
def test_each_kind_of_source_installs_the_same_files(form, source, installed, tmp_path, capsys):
    given = str(source)
    if form != "zip":  # which would hold the link's target
        (source / "skills/sea/tides/link").symlink_to(tmp_path / "private")
    if form == "git":
        for words in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
            subprocess.run(["git", *words.split()], cwd=source, check=True)
        given = source.as_uri()
    elif form != "folder":
        given = shutil.make_archive(str(tmp_path / "pack"), form, source)

    assert main(["skills", "add", given, "--dry-run"]) == 0 and installed() == []
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("tides: Tide times.", "bin/run.sh", "variables: TIDE_KEY"))
    assert main(["skills", "add", given]) == 0
    assert installed() == ["odd-name/SKILL.md", "tides/SKILL.md", "tides/bin/run.sh"]
    assert os.access(tmp_path / "home/skills/tides/bin/run.sh", os.X_OK) and not (tmp_path / "ran").exists()


def test_replacing_needs_force_and_removing_leaves_the_others(source, installed, capsys):
    assert main(["skills", "add", str(source)]) == 0
    (source / "skills/sea/tides/bin/run.sh").unlink()
    assert main(["skills", "add", str(source), "tides"]) == 1 and "--force" in capsys.readouterr().err
    assert main(["skills", "add", str(source), "tides", "--force"]) == 0
    assert installed() == ["odd-name/SKILL.md", "tides/SKILL.md"]
    assert [main(["skills", "remove", name]) for name in ("Tides", "tides", "..")] == [0, 1, 1]
    assert installed() == ["odd-name/SKILL.md"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"Just text.", "no frontmatter. Begin the file"),
        (b"---\ndescription: Open.", "not closed. End it"),
        (b"---\nname: bad\n---", "no description. Add a line"),
        (b"x" * 300_000, "larger than 256,000 bytes. Mend"),
    ],
    ids=["plain", "open", "undescribed", "big"],
)
def test_a_malformed_skill_gives_its_cause_and_installs_nothing(content, said, source, installed, capsys):
    (source / "bad").mkdir()
    (source / "bad/SKILL.md").write_bytes(content)
    assert main(["skills", "add", str(source)]) == 1 and installed() == []
    error = capsys.readouterr().err
    assert "bad/SKILL.md" in error and said in error


def test_bad_sources_are_refused(installed, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    (tmp_path / "empty").mkdir()
    (tmp_path / "page.zip").write_text("<html>Sign in</html>")
    with tarfile.open("escape.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../SKILL.md"), io.BytesIO())
    with zipfile.ZipFile("big.zip", "w") as zipped:
        zipped.writestr("SKILL.md", "x" * 1001)
    causes = {"absent": "does not exist", "empty": "no SKILL.md", "page.zip": "not a whole", "big.zip": "holds over"}
    causes |= {"escape.tar": "outside its folder", (tmp_path / "empty").as_uri(): "Could not clone"}
    for given, cause in causes.items():
        assert main(["skills", "add", given]) == 1 and cause in capsys.readouterr().err
    assert installed() == []


def test_nested_skills_are_found_but_not_a_skills_own_examples(source):
    (source / "skills/sea/tides/bin/SKILL.md").write_text("---\ndescription: An example.\n---")
    (source / "skills/loop").symlink_to(source / "skills")
    assert {skill.name for skill in find_skills(source / "skills", "extra")} == {"tides"}


def test_the_list_says_why_a_skill_is_off(start_server, source, capsys):
    (source / "skills/bad").mkdir()
    (source / "skills/bad/SKILL.md").write_text("Just text.")
    server = start_server(config=f"[skills]\nextra_dirs = ['{source / 'skills'}']")
    assert main(["skills", "list", "--url", server.url]) == 0
    shown = capsys.readouterr().out
    assert "off: missing env: TIDE_KEY" in shown and "off: no description: It has no frontmatter." in shown


def test_arguments_are_filled_in_once():
    body = "$ARGUMENTS | $ARGUMENTS[1] | $ARGUMENTS[7] | $1"
    assert with_arguments(body, "$ARGUMENTS 'St Ives'") == "$ARGUMENTS 'St Ives' | St Ives |  | $1"
