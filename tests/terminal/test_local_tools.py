"""The file and shell tools, and the rules that guard them."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.cli.output import printable
from scrubjay.cli.terminal.local import tools as local_tools
from scrubjay.cli.terminal.local.files import compile_glob
from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.cli.terminal.local.tools import LocalTools, ToolState
from scrubjay.domain.errors import Invalid


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/app.py").write_text("token = 1\n")
    (folder / ".env").write_text("token = secret\n")
    (tmp_path / "outside.txt").write_text("token = outside\n")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    (folder / "alias").symlink_to(folder / ".env")
    return folder


def rules(folder, mode="default", **lists):
    return Permissions(folder, folder / "home", mode, **lists)


def use(folder, tool, permissions=None, **arguments):
    return LocalTools(ToolState(permissions or rules(folder))).plan(tool, arguments).run()


@pytest.mark.parametrize(
    ("tool", "path", "verdicts"),
    [
        ("read", "src/app.py", "allow allow allow allow"),
        ("grep", "..", "ask ask ask allow"),
        ("read", "link.txt", "ask ask ask allow"),
        ("read", "home/scrubjay.db.key", "ask ask ask allow"),
        ("edit", "src/app.py", "ask allow deny allow"),
        ("write", "src/../../x", "ask ask deny allow"),
        ("write", "link.txt", "ask ask deny allow"),
        ("write", ".git/hooks/pre-commit", "ask ask deny allow"),
        ("write", "home/terminal.toml", "ask ask deny allow"),
        ("shell", None, "ask ask deny allow"),
    ],
)
def test_modes(folder, tool, path, verdicts):
    modes = ("default", "accept-edits", "read-only", "unrestricted")
    assert [rules(folder, mode).decide(tool, folder / path if path else "ls") for mode in modes] == verdicts.split()


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *[(text, "allow") for text in ("git status", "git status -s 2>&1 | head -3", "git status && head x")],
        *[(f"git status{rest}", "ask") for rest in ("x", "; make", " & make", "\nmake", " $(make)", " `make`", " > x")],
        *[(text, "deny") for text in ("rm x", "git status; rm x", "sudo /bin/rm x", "echo $(rm x)", "sh -c 'rm  x'")],
    ],
)
def test_a_shell_rule_covers_each_part_of_a_command(folder, command, verdict):
    permissions = rules(folder, allow=["shell(git status *)", "Shell(head *)"], deny=["shell(rm *)"])
    assert permissions.decide("shell", command) == verdict


def test_a_deny_wins_in_every_mode_and_through_every_tool(folder):
    permissions = rules(folder, "unrestricted", allow=["read"], deny=["read(.env)", "write(src)"])
    for tool, path in [("read", ".env"), ("read", "alias"), ("grep", ".ENV"), ("edit", ".env"), ("edit", "src/app.py")]:
        assert permissions.decide(tool, folder / path) == "deny"
    assert use(folder, "grep", permissions, pattern="token") == "src/app.py:1:token = 1"


@pytest.mark.parametrize(
    ("pattern", "path"),
    [("/src", "src/app.py"), ("/.env", ".ENV"), ("../outside.txt", "link.txt"), ("src/../.env", ".env"), ("..", "x")],
)
def test_a_deny_holds_however_its_path_is_written(folder, pattern, path):
    assert rules(folder, "unrestricted", deny=[f"read({pattern})"]).decide("read", folder / path) == "deny"


def test_a_deny_of_a_links_name_holds_for_a_path_with_dots(folder):
    assert rules(folder, "unrestricted", deny=["read(alias)"]).decide("read", folder / "src/../alias") == "deny"


def test_a_rule_reaches_no_further_than_it_says(folder):
    permissions = rules(folder, allow=["read(../outside.txt)", "write(/src)"], deny=["read(/app.py)"])
    assert permissions.decide("read", folder.parent / "outside.txt") == "allow"
    assert permissions.decide("read", folder.parent / "other.txt") == "ask"
    assert permissions.decide("read", folder / "src/app.py") == "allow"
    assert permissions.decide("write", folder / "src/app.py") == "ask"


def test_a_glob_that_could_never_match_is_refused(folder):
    with pytest.raises(Invalid, match="relative to path"):
        use(folder, "glob", pattern=f"{folder}/**/*.py")


@given(st.text("ab *?[]{},\\;$\n", min_size=1, max_size=8).filter(str.strip))
def test_always_allows_that_call_and_no_other(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    permissions = rules(folder)
    permissions.grant([permissions.suggest("shell", text), permissions.suggest("write", folder / text)])
    assert permissions.decide("shell", text) == permissions.decide("write", folder / text) == "allow"
    assert permissions.decide("shell", text + "c") == permissions.decide("write", folder / f"{text}c") == "ask"


def test_a_folders_own_settings_can_only_deny(folder, tmp_path):
    (tmp_path / "terminal.toml").write_bytes(b'\xef\xbb\xbfmode = "accept-edits"\r\nallow = ["shell"]\r\n')
    settings = folder / ".scrubjay/terminal.toml"
    settings.parent.mkdir()
    settings.write_text('deny = ["shell(make *)"]')
    permissions = Permissions.load(folder, tmp_path, None, [], [])
    assert (permissions.mode, permissions.decide("shell", "ls")) == ("accept-edits", "allow")
    assert permissions.decide("shell", "make all") == "deny"
    settings.write_text('allow = ["shell"]')
    with pytest.raises(Invalid, match="unknown key 'allow'"):
        Permissions.load(folder, tmp_path, None, [], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_keeps_the_files_encoding_line_endings_and_mode(folder, encoding, newline):
    path = folder / "menu.txt"
    path.write_text("café\ntea\n", encoding, newline=newline)
    path.chmod(0o750)
    assert use(folder, "read", path="menu.txt") == "1\tcafé\n2\ttea"
    use(folder, "edit", path="menu.txt", old_string="café\ntea", new_string="thé\nmilk")
    assert path.read_bytes() == f"thé{newline}milk{newline}".encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o750


def test_an_edit_that_is_unclear_or_out_of_date_changes_nothing(folder):
    path = folder / "a.txt"
    path.write_text("x x")
    with pytest.raises(Invalid, match="2 times"):
        use(folder, "edit", path="a.txt", old_string="x", new_string="y")
    plan = LocalTools(ToolState(rules(folder))).plan("write", {"path": "a.txt", "content": "agent's"})
    path.write_text("user's")
    with pytest.raises(Invalid, match="changed in the meantime"):
        plan.run()
    assert path.read_text() == "user's"


def test_reading_is_bounded(folder, monkeypatch):
    (folder / "long").write_text("a" * 60 + "\n" + "line\n" * 3000)
    (folder / "binary").write_bytes(b"\x00\x01")
    os.mkfifo(folder / "pipe")
    assert use(folder, "read", path="long").endswith("Go on with offset=2001.]")
    assert use(folder, "grep", pattern="line", glob="long").count("\n") == 200
    for name, cause in (("binary", "not a text file"), ("pipe", "not a file")):
        with pytest.raises(Invalid, match=cause):
            use(folder, "read", path=name)
    monkeypatch.setattr(local_tools, "_SEARCH_SECONDS", 0.1)
    with pytest.raises(Invalid, match="took over"):
        use(folder, "grep", pattern="(a+)+b")


def test_the_shell_reports_failure_and_is_bounded(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hidden")
    assert use(folder, "shell", command="pwd; echo key=$OPENAI_API_KEY") == f"{folder}\nkey="
    with pytest.raises(Invalid, match="empty"):
        LocalTools(ToolState(rules(folder))).subject("shell", {"command": ""})
    assert len(use(folder, "shell", command="seq 100000")) < 30_000
    with pytest.raises(Invalid, match="oops\nExit status 3"):
        use(folder, "shell", command="echo oops >&2; exit 3")
    with pytest.raises(Invalid, match="Stopped after 1 seconds"):
        use(folder, "shell", command="sleep 100", timeout=1)


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.py", "a.py s/b.py s/t/c.py"),
        ("s/*.py", "s/b.py"),
        ("s/**/*.{py,md}", "s/b.py s/t/c.py s/d.md"),
        ("s/**.py", "s/b.py s/t/c.py"),
        ("[!a].*", "s/b.py s/t/c.py s/d.md"),
    ],
)
def test_globs(pattern, matched):
    assert list(filter(compile_glob(pattern).fullmatch, ["a.py", "s/b.py", "s/t/c.py", "s/d.md"])) == matched.split()


def test_an_edit_keeps_stray_bytes_and_mixed_line_endings(folder):
    (folder / "a.txt").write_bytes(b"caf\xc3\xa9\r\nit\x92s\ntea\r\n")
    use(folder, "edit", path="a.txt", old_string="café\nit\ufffds\ntea", new_string="café\nit\ufffds\nthé")
    assert (folder / "a.txt").read_bytes() == b"caf\xc3\xa9\r\nit\x92s\nth\xc3\xa9\r\n"


@given(st.text(st.characters()))
def test_printable_text_has_no_controls(text):
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in printable(text).replace("\n", "").replace("\t", ""))
