import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.context.policy import ToolPolicy, layers_for, refusal
from scrubjay.domain.errors import Forbidden, Malformed
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.tool_rules import has_rule
from scrubjay.tools.runnable import RunnableTool

READ, WRITE = "workspace_read", "workspace_write"
BOTH = f"allow = ['{READ}', '{WRITE}']\n"


def names(ctx):
    return [tool.name for tool in ctx.tools]


@pytest.mark.parametrize(
    ("server", "agent", "request_keys", "expected"),
    [
        (f"deny = ['{WRITE}']", BOTH, {}, [READ]),
        ("", "allow = ['group:fs']\ndeny = ['*_EDIT', '*_list', 'Workspace_Delete']", {}, [READ, WRITE]),
        ("", "allow = ['no_such_tool']", {}, []),
        (f"allow = ['{READ}']", f"add = ['{WRITE}', 'memory_rethink']", {}, [READ]),
        ("", "allow = ['memory_rethink']", {}, ["memory_rethink"]),
        ("profile = 'minimal'", BOTH, {}, []),
        ("profile = 'minimal'", BOTH + "profile = 'coding'", {}, [READ, WRITE]),
        (f"by_provider.lab.deny = ['{WRITE}']", BOTH, {}, [READ]),
        (f"by_provider.lab.deny = ['{WRITE}']", BOTH, {"requested_model": "other/x"}, [READ, WRITE]),
        ("", BOTH + f"groups.deny = ['{WRITE}']", {"audience": "group:1"}, [READ]),
        ("", BOTH + f"groups.deny = ['{WRITE}']", {}, [READ, WRITE]),
        ("", f"allow = ['conversation_search', '{READ}']", {"entry": "subagent"}, [READ]),
        ("", "allow = ['group:sessions']", {}, []),
    ],
)
async def test_layers(site, server, agent, request_keys, expected):
    await site.start(f"[tools]\n{server}\n[agents.a.tools]\n{agent}")
    assert names(await site.build(**request_keys)) == expected


PATTERNS = st.lists(st.sampled_from(["a", "A", "b", "a*", "*", "group:web"]), max_size=3).map(tuple)
POLICIES = st.builds(
    lambda allow, deny, add: ToolPolicy(allow=allow, deny=deny, add=add), PATTERNS, PATTERNS, st.just(("b",))
)


@given(POLICIES, POLICIES, st.sampled_from(["a", "ab", "b", "web_search"]))
def test_an_agent_can_never_widen_the_servers_lists(server, agent, name):
    def allowed(policy):
        return refusal(layers_for(server, policy, ["lab/x"], ContextRequest("a")), name) is None

    assert allowed(ToolPolicy()) or not allowed(agent)


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ("", False),
        ("tools.allow = ['*']", False),
        ("tools.profile = 'coding'", False),
        ("tools.add = ['shell']", True),
        ("tools.allow = ['group:runtime']", True),
        ("tools.add = ['shell']\nworkspace = false", False),
        ("tools.add = ['shell']\n[tools]\ndeny = ['group:runtime']", False),
    ],
)
async def test_the_shell_is_off_unless_policy_names_it(site, keys, offered):
    await site.start(f"[agents.a]\n{keys}")
    assert ("shell" in names(await site.build())) == offered


async def test_the_shell_runs_in_the_workspace_and_can_run_a_skills_script(site):
    script = site.skill("home/skills", "s").with_name("go.sh")
    script.write_text("echo made > out.txt; echo oops >&2; exit 3")
    await site.start("[agents.a]\nworkspace = 'w'\ntools = { add = ['shell'], ask = ['shell'] }")
    ctx = await site.build()
    result = await site.call(ctx, "shell", command=f"sh {script}")
    assert (result.ok, result.text) == (False, "oops\nExit status 3.")
    assert (site.root / "w/out.txt").read_text() == "made\n"
    assert has_rule(ctx.agent.tool_rules, "requires_approval", "shell")


async def test_added_tools_are_subject_to_policy(site):
    sources = [lambda agent: [RunnableTool(ToolSpec("navigate_to_c", "", {}), None)]]
    await site.start("[agents.a]\n[agents.b]\ntools.deny = ['navigate_*']", sources)
    assert "navigate_to_c" in names(await site.build("a"))
    assert (await site.build("b")).removed_tools == {"navigate_to_c": "denied by the agent's tools"}


async def test_an_api_agent_gets_only_what_it_asks_for(site):
    await site.start("[defaults]\nworkspace = 'd'\nskills = true\ntools.add = ['shell']\ntimeout = 5\n[agents.a]")
    plain = await site.build((await site.create("a")).id)
    assert (plain.workspace, plain.sections, plain.skills.verdicts, plain.timeout) == (None, (), (), 5)
    assert {"shell", "load_skill", READ}.isdisjoint(names(plain))
    assert (await site.build("a")).workspace == site.root / "d"

    agent = await site.create(profile={"workspace": True, "skills": ["research"], "recall": 3})
    asking = await site.build("plain")
    assert (asking.workspace, asking.recall) == (site.home / f"workspace-{agent.id}", 3)
    assert {"shell", "load_skill", READ}.intersection(names(asking)) == {"load_skill", READ}


@pytest.mark.parametrize(
    "profile",
    [
        {"workspace": "notes"},
        {"hooks": {"agent_end": "gc:collect"}},
        {"tools": {"add": [" SHELL"]}},
        {"tools": {"allow": ["group:runtime"]}},
        {"delivery": {"mode": "announce"}},
    ],
)
async def test_some_profile_keys_are_an_admins(site, profile):
    await site.start()
    with pytest.raises(Forbidden, match="Only an admin"):
        site.directory.check_profile(profile, admin=False)


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"skils": True}, "profile.skils: unknown key.*'skills'"),
        ({"recall": -1}, "profile.recall"),
        ({"tools": None}, "profile.tools"),
        ({"model": "lab/x"}, "own field"),
        ({"fallbacks": ["x"]}, "provider/model"),
        ({"hooks": {"agent_end": "absent:f"}}, "can't load"),
    ],
)
async def test_a_wrong_profile_is_refused(site, profile, words):
    await site.start()
    with pytest.raises(Malformed, match=words):
        site.directory.check_profile(profile, admin=True)
