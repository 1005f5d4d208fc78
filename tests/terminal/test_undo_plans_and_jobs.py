"""The edit log, plan mode's rules and background commands, without a server."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.cli.terminal.local.edits import EditLog
from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.cli.terminal.local.tools import LocalTools, ToolState
from scrubjay.domain.errors import Invalid
from tests.support.waiting import wait_for


@pytest.fixture
def tool_state(tmp_path):
    (tmp_path / "project").mkdir()
    return ToolState(Permissions(tmp_path / "project", tmp_path / "home", "unrestricted"))


def use(tool_state, tool, **arguments):
    return LocalTools(tool_state, max_output=1000).plan(tool, arguments).run()


def test_undo_restores_bytes_turn_by_turn_and_spares_later_changes(tool_state):
    folder, original = tool_state.permissions.folder, "caf\u00e9 = 1\r\n".encode("utf-16")
    (folder / "a.txt").write_bytes(original)
    use(tool_state, "edit", path="a.txt", old_string="1", new_string="2")
    tool_state.edits.begin_turn()
    for path in ("new/deep/b.txt", "c.txt"):
        use(tool_state, "write", path=path, content="the agent's")
    (folder / "c.txt").write_text("mine")

    log = EditLog(tool_state.permissions.home, folder)
    assert log.undo() == ([folder / "new/deep/b.txt"], [folder / "c.txt"])
    assert log.undo() == ([], [folder / "c.txt"]) and log.drop_latest()
    assert log.undo() == ([folder / "a.txt"], []) and log.undo() == ([], [])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"a.txt": original, "c.txt": b"mine"}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["agent", "user"]), st.sampled_from("ab")), max_size=6))
def test_undo_leaves_each_file_as_the_user_last_had_it(writes):
    with tempfile.TemporaryDirectory() as name:
        folder, expected = Path(name).resolve(), {}
        log = EditLog(folder / "home", folder)
        for number, (who, file) in enumerate(writes):
            path, data = folder / f"{file}.txt", str(number).encode()
            if who == "agent":
                log.record(path, path.read_bytes() if path.exists() else None, data)
            else:
                expected[path] = data
            path.write_bytes(data)
        log.undo()
        assert {path: path.read_bytes() for path in folder.glob("*.txt")} == expected


def test_plan_mode_runs_only_what_reads(tool_state, tmp_path):
    folder = tool_state.permissions.folder
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    (folder / "src").mkdir()
    for name in ("src/a.py", ".env", "denied.txt", "--output=x"):
        (folder / name).write_text("x")
    (folder / "link").symlink_to(tmp_path)
    verdicts = {
        "allow": [
            *("git log --oneline -5", "git diff HEAD~1 -- src | head -n 20", "git log --format='%h (%an)' 2>&1"),
            *("git branch -a && git status", "wc -l src/*.py | sort -rn | uniq -c", "sed -n '1,5p' src/a.py"),
            *("grep -rn x src", "find src -name '*.py'", "git log --pretty=format:%h"),
        ],
        "ask": ["cat .env", "cat denied.txt", "ls ..", "ls link", "grep -r x .", f"grep -f{tmp_path}/list src/a.py"],
        "deny": [
            *("touch x", "pytest", "git log > x", "git log; rm x", "ls & rm x", "ls $(rm x)", 'ls "`rm x`"', "ls ~"),
            *("git commit", "git branch x", "git stash", "git -c core.pager=sh log", "git log --outp=x", "git log *"),
            *("git grep -Osh x", "find . -delete", "find . '-ex'ec rm", "sed -i 1p x", "sed -n 1p -i x", "uniq a b"),
            *("sort -o x", "sort -ro x", "rg --pre sh x", "A=1 ls", "./ls", "ls\nrm x", "cat <(rm x)", "ls {a,b}"),
            *("ls\n>/dev/null rm x", "l?"),
        ],
    }
    permissions = Permissions(folder, tmp_path / "home", "plan", ["shell"], ["read(denied.txt)"])
    for verdict, commands in verdicts.items():
        assert [command for command in commands if permissions.decide("shell", command) != verdict] == []
    assert Permissions(folder, tmp_path, "default", ["shell(ls *)"]).decide("shell", "ls\n>/dev/null rm x") == "ask"
    assert permissions.decide("edit", folder / "src/a.py") == "deny"
    subprocess.run(["git", "config", "diff.external", "touch ran"], cwd=folder, check=True)
    assert permissions.decide("shell", "git diff") == "deny"


def test_a_long_output_keeps_its_end(tool_state):
    with pytest.raises(Invalid, match=r"(?s)^1\n2\n.{,300}bytes left out.{700,800}the error\nExit status 3"):
        use(tool_state, "shell", command="seq 5000; echo the error >&2; exit 3")


def test_a_job_reports_what_is_new_and_can_be_stopped(tool_state):
    script = "echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 4"
    assert use(tool_state, "shell", command=script, background=True) == "Started job 1."
    wait_for(lambda: use(tool_state, "shell_job", job=1) == "one\nStill running.")
    (tool_state.permissions.folder / "go").touch()
    assert use(tool_state, "shell_job", job=1, wait=60) == "two\nExit status 4."

    use(tool_state, "shell", command="echo $$; exec sleep 100", background=True)
    pid = int(wait_for(lambda: use(tool_state, "shell_job", job=2).removesuffix("Still running.")))
    assert use(tool_state, "shell_job", job=2, stop=True) == "Stopped."
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(Invalid, match="no job 3"):
        use(tool_state, "shell_job", job=3)
