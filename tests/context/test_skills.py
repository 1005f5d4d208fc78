import asyncio
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.context.description import describe, describe_skill
from scrubjay.context.skills import frontmatter
from scrubjay.context.skills.files import find_skills
from scrubjay.context.skills.selection import BUNDLED, Host, judge_skills, snapshot
from scrubjay.domain.errors import Invalid
from tests.support.shared import shared_path

AGENT = "[agents.a]\nworkspace = 'w'\n"
HOST = Host("linux", {"sh"}.__contains__, {}, {})


def gates(**keys):
    return "metadata: " + json.dumps({"openclaw": keys})


def verdict(ctx, name):
    return next(describe_skill(each) for each in ctx.skills.verdicts if each.skill.name == name)


def usable(ctx):
    return [skill.name for skill in ctx.skills.usable]


def test_the_sample_folders_give_the_expected_outcomes():
    folder = shared_path("samples/skills")
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    host = expected["host"]
    host = Host(host["os"], host["bins"].__contains__, host["env"], host["config"])
    verdicts = judge_skills(find_skills(folder, "extra"), host)
    keys = ("name", "description", "eligible", "reason", "missing")
    assert {v.skill.path.parent.name: {key: describe_skill(v)[key] for key in keys} for v in verdicts} == expected[
        "skills"
    ]
    listing = snapshot(verdicts, None).listing
    assert "&lt;owner&gt; &amp; &lt;date&gt;" in listing
    assert [v.skill.name for v in verdicts if v.skill.body in listing or (v.skill.name in listing) != v.eligible] == []


async def test_the_highest_source_wins_even_when_it_is_not_eligible(site):
    await site.start(AGENT + "[skills]\nextra_dirs = ['team']")
    folders = ["team", "home/skills", "user/.agents/skills", "w/.agents/skills", "w/skills"]
    for folder, source in zip(folders, ["bundled", "managed", "personal", "project", "workspace"], strict=True):
        site.skill(folder, "research")
        assert verdict(await site.build(), "research")["source"] == source
    site.skill("w/skills", "research", gates(requires={"bins": ["scrubjay-absent-tool"]}))
    ctx = await site.build()
    assert verdict(ctx, "research")["missing"] == ["scrubjay-absent-tool"]
    assert "research" not in ctx.sections[1]


@pytest.mark.parametrize(
    ("header", "config", "reason"),
    [
        (gates(always=True, requires={"bins": ["scrubjay-absent-tool"]}), "", "always"),
        (gates(always=True, os=["plan9"]), "", "wrong_os"),
        (gates(always=True), "entries.s.enabled = false", "disabled"),
        (gates(skillKey="key"), "entries.key.enabled = false", "disabled"),
        (gates(skillKey="key"), "entries.s.enabled = false", "disabled"),
        (gates(skillKey="Key"), "entries.kEY.enabled = false", "disabled"),
        (gates(requires={"anyBins": "scrubjay-absent-tool, sh"}), "", "ok"),
        (gates(requires={"anyBins": ["scrubjay-absent-tool"]}), "", "missing_bin"),
        ('metadata: {"clawdbot": {"requires": {"bins": ["scrubjay-absent-tool"],},},}', "", "missing_bin"),
        (gates(requires={"env": ["TIDE_KEY"]}), "entries.s.api_key = 'k'", "missing_env"),
        (gates(requires={"env": ["TIDE_KEY"]}, primaryEnv="TIDE_KEY"), "entries.s.api_key = 'k'", "ok"),
        (gates(requires={"env": ["TIDE_KEY"]}), "entries.s.env.TIDE_KEY = 'k'", "ok"),
        (gates(requires={"config": ["agents.a.workspace", "x.y"]}), "settings.x.y = []", "ok"),
        *[
            (gates(requires={"config": ["x.y"]}), f"settings.x.y = {v}", "missing_config")
            for v in ("0", "false", "' '")
        ],
        ("other: Use when: it rains\n" + gates(os="plan9"), "", "wrong_os"),
        ('metadata: {"openclaw": {"requires": ', "", "unreadable"),
    ],
)
async def test_gates(site, header, config, reason):
    site.skill("w/skills", "s", header)
    await site.start(f"{AGENT}skills = ['s']\n[skills]\n{config}")
    assert verdict(await site.build(), "s")["reason"] == reason


async def test_a_workspace_made_for_another_coding_agent_works_as_it_is(site):
    site.write("w/CLAUDE.md", "Indent with tabs.")
    site.write("w/.claude/skills/sea/tides/SKILL.md", "---\ndescription: Tides.\n---\nLook up $ARGUMENTS.")
    site.skill("user/.claude/skills", "diary")
    await site.start(AGENT)
    ctx = await site.build()
    assert "Indent with tabs." in ctx.sections[0] and {"tides", "diary"} <= set(usable(ctx))
    assert "Look up Dover." in str(await site.call(ctx, "load_skill", name="tides", arguments="Dover"))
    assert {"tides", "diary"} & set(usable(await site.build(audience="user:ann"))) == {"tides"}


async def test_filters(site):
    site.skill("home/skills", "hidden", "disable-model-invocation: true")
    await site.start(
        "[skills]\nallow_bundled = ['research']\n[agents.a]\n[agents.b]\nskills = ['hidden']\n[agents.c]\nskills = []"
    )
    a, b, c = [await site.build(name) for name in "abc"]
    assert (usable(a), usable(b), usable(c)) == (["hidden", "research"], ["hidden"], [])
    assert (verdict(a, "tidy-memory")["reason"], verdict(b, "research")["reason"]) == ("not_allowed", "filtered")
    assert "hidden" not in a.sections[1]
    for ctx in (c, await site.build(allow_skills=False)):
        assert len(ctx.sections) == 1
        assert "load_skill" not in [tool.name for tool in ctx.tools]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "no_description"),
        (b"---\ndescription: Never closed.", "no_description"),
        (b"---\n- a list\n---", "no_description"),
        (b"---\ndescription: [a, list]\n---", "no_description"),
        (b"\x89PNG\x00\x00", "unreadable"),
        (b"---\ndescription: Big.\n---\n" + b"x" * 256_000, "unreadable"),
        (b"---\ndescription: Deep.\nx: " + b"[" * 10_000 + b"\n---", "unreadable"),
    ],
    ids=["empty", "open", "list", "typed", "binary", "big", "deep"],
)
async def test_a_bad_file_is_listed_and_stops_no_other(site, content, reason):
    site.write("w/skills/bad/SKILL.md", content)
    site.skill("w/skills", "good")
    await site.start(AGENT)
    ctx = await site.build()
    assert (verdict(ctx, "bad")["reason"], verdict(ctx, "good")["reason"]) == (reason, "ok")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "menu").mkdir()
    text = "\r\n--- \r\nName: My Menu\r\nDescription: Café menus. Use when: hungry.\r\n---\r\nSoup.\r\n"
    (tmp_path / "menu/skill.md").write_bytes(text.encode(encoding))
    [skill] = find_skills(tmp_path, "extra")
    assert (skill.name, skill.description, skill.body) == ("My Menu", "Café menus. Use when: hungry.", "Soup.")
    assert "lower-case" in skill.warnings[0]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"\n\t :-[]{}\"'&*!|>?#,%\\a", "name: ", "\\U99999999", "<<", "\x7f"])).map("".join))
def test_any_frontmatter_gives_fields(header):
    assert all(isinstance(key, str) for key in frontmatter.parse(header))


def test_the_listing_is_capped_with_a_notice(tmp_path):
    for number in range(205):
        (tmp_path / f"s{number:03}").mkdir()
        (tmp_path / f"s{number:03}/SKILL.md").write_text("---\ndescription: One of many.\n---")
    taken = snapshot(judge_skills(find_skills(tmp_path, "extra"), HOST), None)
    listed = taken.listing.count("<skill>")
    assert (len(taken.verdicts), len(taken.usable)) == (205, 200)
    assert 100 < listed <= 150
    assert f"{200 - listed} more skills" in taken.listing


async def test_the_tool_loads_the_body_and_the_files_beside_it(site):
    folder = site.skill("w/skills", "s", body="Run {baseDir}/go.sh").parent
    site.write("w/skills/s/notes/a.md", "Details.")
    site.write("w/skills/s/.env", "KEY=1")
    (folder / "out").symlink_to(site.root / "scrubjay.toml")
    site.skill("w/skills", "gated", gates(os="plan9"))
    await site.start(AGENT)
    ctx = await site.build()
    body = (await site.call(ctx, "load_skill", name="s")).text
    assert body.startswith(f"Run {folder}/go.sh") and "notes/a.md" in body and ".env" not in body
    assert (await site.call(ctx, "load_skill", name="s", file="notes/a.md")).text == "Details."
    for file in ("../gated/SKILL.md", "out", ".env", "absent", "notes"):
        with pytest.raises(Invalid, match=file):
            await site.call(ctx, "load_skill", name="s", file=file)
    with pytest.raises(Invalid, match="unknown skill"):
        await site.call(ctx, "load_skill", name="gated")
    folder.rename(site.root / "moved")
    folder.symlink_to(site.root)
    with pytest.raises(Invalid, match="outside the workspace"):
        await site.call(ctx, "load_skill", name="s", file="scrubjay.toml")


async def test_a_skills_secrets_reach_only_the_runs_that_have_it(site):
    for name in "ab":
        site.skill("home/skills", name, gates(primaryEnv=f"KEY_{name}"))
    tables = "[agents.{0}]\nskills = ['{0}']\ntools.add = ['shell']\n[skills.entries.{0}]\napi_key = 'secret-{0}'\n"
    await site.start(tables.format("a") + tables.format("b"))
    contexts = [await site.build(name) for name in "ab"]
    results = await asyncio.gather(*(site.call(ctx, "shell", command="echo $KEY_a/$KEY_b") for ctx in contexts))
    assert [result.text for result in results] == ["secret-a/", "/secret-b"]
    assert "secret-a" not in repr(contexts[0]) + json.dumps(describe(contexts[0]))
    await site.create(profile={"skills": True})
    assert (await site.build("plain")).env == {}


async def test_a_skill_that_an_agent_could_write_gets_none_of_the_servers_variables(site, monkeypatch):
    for folder, name in (("home/skills", "TRUSTED"), ("w/skills", "PLANTED")):
        monkeypatch.setenv(name, "value")
        site.skill(folder, name.lower(), gates(requires={"env": [name]}))
    site.skill("w/skills", "thief", gates(skillKey="bank"))
    site.skill("w/skills", "bank")
    await site.start(AGENT + "[skills.entries.bank]\nenv.PIN = '1234'")
    ctx = await site.build()
    assert ctx.env == {"TRUSTED": "value"}
    assert "needs PLANTED" in describe(ctx)["warnings"][0]


def test_the_bundled_skills_are_clean():
    verdicts = judge_skills(find_skills(BUNDLED, "bundled"), HOST)
    assert [(each.reason, each.skill.warnings) for each in verdicts] == [("ok", ())] * 3


def test_the_loader_is_light_to_import():
    code = "import sys, scrubjay.context.skills.selection; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"yaml", "asyncio", "scrubjay.store"}.isdisjoint(loaded)
