import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.context.workspace import files
from scrubjay.context.workspace.bootstrap import BootstrapFile, fit
from scrubjay.domain.errors import Forbidden, Invalid

AGENT = "[agents.a]\nworkspace = 'w'\n"
FIRST_FIVE = ["AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md"]
SEVEN = [*FIRST_FIVE, "HEARTBEAT.md", "BOOTSTRAP.md"]


def names(ctx):
    return [file.name for file in ctx.bootstrap_files]


async def test_a_new_workspace_is_seeded_once(site):
    await site.start(AGENT)
    assert names(await site.build()) == SEVEN
    assert sorted(os.listdir(site.root / "w")) == sorted(SEVEN)
    site.write("w/SOUL.md", "Speak like a sailor.")
    (site.root / "w/BOOTSTRAP.md").unlink()
    (site.root / "w/USER.md").unlink()
    await site.start(AGENT)
    prompt = (await site.build()).sections[0]
    assert "Speak like a sailor." in prompt
    assert '<file name="BOOTSTRAP.md" missing="true"/>' in prompt
    assert sorted(os.listdir(site.root / "w")) == sorted(SEVEN[:6])


@pytest.mark.parametrize("name", ["AGENTS.md", "agents.MD"])
async def test_skip_bootstrap_creates_nothing_and_still_loads(site, name):
    site.write(f"w/{name}", "Never guess.\r\nÉver.".encode("utf-16"))
    await site.start(AGENT + "skip_bootstrap = true")
    assert "Never guess.\nÉver." in (await site.build()).sections[0]
    assert os.listdir(site.root / "w") == [name]


async def test_each_agent_has_its_own_folder(site):
    await site.start(
        "[defaults]\nworkspace = 'd'\n[agents.a]\n[agents.b]\ndefault = true\n[agents.c]\nworkspace = false"
    )
    assert [(await site.build(name)).workspace for name in "abc"] == [site.home / "workspace-a", site.root / "d", None]
    assert (await site.build(workspace=str(site.root / "x"))).workspace == site.root / "x"
    await site.start("[agents.a]\n[agents.b]")
    assert (await site.build()).workspace == site.home / "workspace"


async def test_a_file_in_place_of_the_folder_is_named(site):
    site.write("w", "")
    await site.start(AGENT)
    with pytest.raises(Invalid, match="w as a workspace: it is not a folder"):
        await site.build()


async def test_a_long_file_keeps_its_head_and_tail(site):
    site.write("w/SOUL.md", "α" * 14_000 + "β" * 12_000 + "γ" * 4000)
    await site.start(AGENT)
    ctx = await site.build()
    assert [ctx.sections[0].count(letter) for letter in "αβγ"] == [14_000, 0, 4000]
    assert ctx.bootstrap_files[1].status == "truncated"


@given(st.lists(st.integers(0, 3000), max_size=8), st.integers(1, 2000), st.integers(1, 5000))
def test_files_never_pass_their_caps(sizes, each, total):
    kept = [len(file.text) for file in fit([BootstrapFile("f", "x" * size) for size in sizes], each, total)]
    assert max(kept, default=0) <= each
    assert sum(kept) <= total


async def test_private_files_stay_out_of_jobs_subagents_and_groups(site):
    await site.start(AGENT)
    await site.build()
    site.write("w/memory.md", "The safe's code.")
    assert names(await site.build()) == [*SEVEN, "MEMORY.md"]
    assert names(await site.build(session_key="cron:j")) == names(await site.build(entry="subagent")) == FIRST_FIVE
    assert names(await site.build(entry="channel", audience="group:1")) == FIRST_FIVE


async def test_a_link_a_pipe_or_a_huge_file_counts_as_missing(site):
    site.write("w/USER.md", "x" * (2 * 1024 * 1024 + 1))
    (site.root / "w/AGENTS.md").symlink_to(site.write("outside.txt", "Not for the model."))
    (site.root / "w/TOOLS.md").symlink_to(site.root / "planted")
    os.mkfifo(site.root / "w/SOUL.md")
    await site.start(AGENT)
    ctx = await site.build()
    assert [file.name for file in ctx.bootstrap_files if file.problem] == [
        "AGENTS.md",
        "SOUL.md",
        "TOOLS.md",
        "USER.md",
    ]
    assert "Not for the model." not in ctx.sections[0]
    assert not (site.root / "planted").exists()


async def test_a_warm_build_reads_no_file_yet_sees_a_change_within_a_second(site, monkeypatch):
    await site.start(AGENT + "tools.add = ['memory_rethink']")
    first = await site.build()
    opened, queries, read = [], [], site.store.db.read
    sys.addaudithook(lambda event, args, seen=opened: event == "open" and None not in seen and seen.append(args[0]))
    monkeypatch.setattr(type(site.store), "rows", lambda _, query, *args: queries.append(query) or read(query, args))
    try:
        assert (await site.build(wait=0)).sections == first.sections
        assert 0 < len(queries) <= 3
        assert (await site.build(wait=60)).sections == first.sections
        assert [path for path in opened if str(path).endswith(".md")] == []
    finally:
        opened.append(None)  # an audit hook can't be removed, so this turns it off
    site.write("w/SOUL.md", "Whisper.")
    site.skill("w/skills", "new")
    changed = await site.build(wait=1)
    assert "Whisper." in changed.sections[0]
    assert "<name>new</name>" in changed.sections[1]
    assert changed.skills.version != first.skills.version


async def test_file_tools(site):
    await site.start(AGENT + "skip_bootstrap = true")
    ctx = await site.build()
    await site.call(ctx, "workspace_write", path="notes/a.txt", content="one\r\ntwo\r\ntwo\r\n")
    await site.call(ctx, "workspace_edit", path="notes/a.txt", old_text="one\ntwo", new_text="1\n2")
    assert (site.root / "w/notes/a.txt").read_bytes() == b"1\r\n2\r\ntwo\r\n"
    assert (await site.call(ctx, "workspace_read", path="notes/a.txt", start_line=2)).text == "2\ntwo\n"
    assert (await site.call(ctx, "workspace_list")).text == "notes/"
    with pytest.raises(Invalid, match="occurs 0 times"):
        await site.call(ctx, "workspace_edit", path="notes/a.txt", old_text="three", new_text="")
    await site.call(ctx, "workspace_delete", path="notes/a.txt")
    assert os.listdir(site.root / "w/notes") == []
    with pytest.raises(Invalid, match=r"notes/a\.txt: No such file"):
        await site.call(ctx, "workspace_read", path="notes/a.txt")


async def test_a_long_file_is_read_in_pages(site):
    site.write("w/long.txt", "\n".join(f"{n:099}" for n in range(1, 501)))
    await site.start(AGENT)
    ctx = await site.build()
    assert (await site.call(ctx, "workspace_read", path="long.txt")).text.endswith("Go on with start_line=401.]")
    assert int((await site.call(ctx, "workspace_read", path="long.txt", start_line=401)).text[:99]) == 401


@pytest.mark.parametrize("path", ["../w2/kept", "{root}/w2/kept", "link/kept", "sub/../../w2/kept"])
async def test_file_tools_stay_in_the_workspace(site, path):
    kept = site.write("w2/kept", "kept")
    await site.start(AGENT)
    ctx = await site.build()
    (site.root / "w/link").symlink_to(kept.parent)
    for verb in ("read", "write", "edit", "list", "delete"):
        with pytest.raises(Forbidden, match="outside the workspace"):
            given = {"path": path.format(root=site.root), "content": "", "old_text": "k", "new_text": ""}
            await site.call(ctx, f"workspace_{verb}", **given)
    await site.call(ctx, "workspace_delete", path="link")
    assert kept.read_text() == "kept"


@pytest.mark.parametrize("path", ["scrubjay.toml", "home/scrubjay.db", "mine.py"])
async def test_the_servers_own_files_are_out_of_reach_inside_a_workspace(site, path):
    site.write("mine.py", "def end(): pass")
    await site.start("[agents.a]\nworkspace = '.'\nhooks.agent_end = 'mine:end'")
    ctx = await site.build()
    with pytest.raises(Forbidden, match="belongs to the server"):
        await site.call(ctx, "workspace_write", path=path, content="")
    assert (await site.call(ctx, "workspace_write", path="notes.md", content="")).ok


@pytest.mark.parametrize("swapped", ["sub", "sub/note"])
async def test_a_link_put_in_after_the_check_is_not_followed(site, swapped):
    site.write("outside/sub/note", "Not for the model.")
    checked = files.real(site.write("w/sub/note", "Fine."), within=site.root / "w")
    (site.root / "w" / swapped).rename(site.root / "w/moved")
    (site.root / "w" / swapped).symlink_to(site.root / "outside" / swapped)
    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        files.read_bytes(checked, 100)
