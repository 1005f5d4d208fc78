import pytest

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import new_id
from scrubjay.engine.conversations import create_conversation

DEFAULTS = "[defaults]\nmodel = 'lab/d'\nfallbacks = ['lab/f']\n"
ALIASES = """
[models]
aliases = { Job = 'lab/job', hook = 'lab/hook', session = 'lab/session', own = 'lab/own' }
allow = ['job', 'hook', 'lab/session', 'other/*']
[agents.a]
model = 'OWN'
hooks.before_model_resolve = 'pick:pick'
"""
PICK = "def pick(request):\n    return {'cron': 'hook', 'webhook': 'lab/barred'}.get(request.entry)"


def chain(ctx):
    return [ctx.model, *ctx.fallbacks]


async def open_session(site, key, **fields):
    conversation = Conversation(id=new_id("conv"), agent_id=(await site.build()).agent.id, session_key=key, **fields)
    await site.store.write(lambda tx: create_conversation(tx, conversation))
    return conversation


@pytest.mark.parametrize(
    ("keys", "requested", "expected"),
    [
        ("", None, ["lab/d", "lab/f"]),
        ("model = 'lab/p'", None, ["lab/p", "lab/f"]),
        ("model = 'p'", None, ["lab/p", "lab/f"]),
        ("model = { primary = 'other/p' }", None, ["other/p", "lab/f"]),
        ("model = 'lab/p'\nfallbacks = []", None, ["lab/p"]),
        ("model = { primary = 'lab/p', fallbacks = [] }", None, ["lab/p"]),
        ("model = { fallbacks = ['lab/g', 'g', 'lab/d'] }", None, ["lab/d", "lab/g"]),
        ("model = 'lab/p'", "other/x", ["other/x", "lab/f", "lab/p"]),
        ("model = 'lab/p'", "f", ["lab/f", "lab/p"]),
        ("model = 'lab/p'\nfallbacks = ['lab/g']", "lab/x/y", ["lab/x/y", "lab/g"]),
    ],
)
async def test_the_chain(site, keys, requested, expected):
    await site.start(f"{DEFAULTS}[agents.a]\n{keys}\n[agents.b]")
    assert chain(await site.build(requested_model=requested)) == expected
    assert chain(await site.build("b")) == ["lab/d", "lab/f"]


async def test_request_beats_hook_beats_conversation_beats_agent(site):
    site.write("pick.py", PICK)
    await site.start(ALIASES)
    await open_session(site, "s", model="Session")
    built = [
        await site.build(session_key="s", entry="cron", requested_model="JOB"),
        await site.build(session_key="s", entry="cron"),
        await site.build(session_key="s"),
        await site.build(),
    ]
    assert [(ctx.model, ctx.origins["model"]) for ctx in built] == [
        ("lab/job", "the request"),
        ("lab/hook", "the before_model_resolve hook"),
        ("lab/session", "the conversation"),
        ("lab/own", "agents.a.model (scrubjay.toml:6)"),
    ]


async def test_a_barred_request_is_refused_and_other_barred_choices_are_passed_over(site):
    site.write("pick.py", PICK)
    await site.start(ALIASES)
    await open_session(site, "s", model="lab/barred")
    with pytest.raises(Invalid, match="lab/barred is not allowed"):
        await site.build(requested_model="lab/barred")
    ctx = await site.build(session_key="s", entry="webhook")
    assert (ctx.model, len(ctx.warnings)) == ("lab/own", 2)
    for allowed in ("lab/own", "other/anything"):
        assert (await site.build(requested_model=allowed)).model == allowed


async def test_an_unknown_provider_is_refused(site):
    await site.start(DEFAULTS + "[agents.a]")
    with pytest.raises(NotFound, match="nowhere"):
        await site.build(requested_model="nowhere/x")
    await site.start(DEFAULTS + "[agents.a]\nfallbacks = ['nowhere/x']")
    assert "fallback nowhere/x can't answer" in (await site.build()).warnings[0]


async def test_an_api_agent_uses_the_defaults_and_then_a_provider(site):
    await site.start(DEFAULTS)
    await site.create("bare")
    await site.create("chosen", model="other/p")
    assert chain(await site.build("bare")) == ["lab/d", "lab/f"]
    assert chain(await site.build("chosen")) == ["other/p", "lab/f"]
    await site.start("")
    assert chain(await site.build("bare")) == ["lab/first"]
    assert chain(await site.build("chosen", requested_model="lab/x")) == ["lab/x"]


async def test_a_window_set_for_one_model_does_not_overflow_another(site):
    await site.start("[agents.a]\nmodel = 'lab/big'\ncontext_window = 500000")
    assert (await site.build()).context_window == 500_000
    assert (await site.build(requested_model="lab/small")).context_window == 4000


async def test_after_a_handoff_the_context_is_the_active_agents(site):
    await site.start("[agents.a]\nmodel = 'lab/a'\n[agents.b]\nmodel = 'lab/b'\nsystem = 'Be B.'")
    a, b = (await site.build("a")).agent, (await site.build("b")).agent
    conversation = await open_session(site, "s", active_agent_id=b.id, model="lab/for-a")
    ctx = await site.build(conversation_id=conversation.id)
    assert (ctx.owner_id, ctx.agent.id, ctx.model, ctx.instructions) == (a.id, b.id, "lab/b", "Be B.")
    assert (ctx.workspace, ctx.shared_workspace) == (site.home / "scopes" / a.id, site.home / "workspace-b")
    assert (await site.build(session_key="unseen")).conversation is None
    with pytest.raises(NotFound, match=conversation.id):
        await site.build("b", conversation_id=conversation.id)


async def test_a_session_key_may_be_written_in_full_and_main_is_the_agents_own_history(site):
    await site.start("[agents.a]\nmodel = 'lab/a'")
    session = await open_session(site, "s")
    assert (await site.build(session_key="agent:A:s")).conversation.id == session.id
    assert (await site.build(session_key="agent:b:s")).conversation is None
    for key in ("main", "agent:a:main"):
        assert (await site.build(session_key=key)).conversation.is_default


@pytest.mark.parametrize(("key", "writes"), [("telegram:group:-7", False), ("cron:job:run:1", True)])
async def test_a_conversations_limits_hold_however_it_is_reached(site, key, writes):
    site.write("home/workspace/MEMORY.md", "The safe's code.")
    await site.start("[agents.a]\nmodel = 'lab/a'\ntools.groups.deny = ['group:fs']")
    assert "The safe's code." in (await site.build()).sections[0]
    unopened = await site.build(session_key=key)
    conversation = await open_session(site, key, audience=unopened.scope.audience)
    for ctx in (unopened, await site.build(conversation_id=conversation.id)):
        assert "The safe's code." not in ctx.sections[0]
        assert ("workspace_write" in [tool.name for tool in ctx.tools]) == writes
