import asyncio
import logging

import pytest

import scrubjay
from scrubjay import create_navigate_to_agent, create_navigate_to_triage_agent
from scrubjay.domain.errors import Invalid
from tests.navigation.swarm import ABC, calls
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL

AS_IS = create_navigate_to_agent(execute_message="")


class Desk:
    def __init__(self, runtime):
        self.runtime = runtime

    async def ctx(self, client="cli:main"):
        return await self.runtime.build_run_context("a", session_key=client)

    async def say(self, text, client="cli:main"):
        return await self.runtime.run_agent_turn(await self.ctx(client), text)

    async def link(self, *pairs, handler=AS_IS, **options):
        for source, target in pairs:
            await self.runtime.add_navigation(source, to=target, handler=handler, **options)

    async def state(self, client="cli:main"):
        state = await self.runtime.navigation_state(await self.ctx(client))
        return state.active, state.route, state.stack


@pytest.fixture
async def desk(open_embedded, plays):
    return Desk(await open_embedded(ABC))


def results(turn):
    return [(result.name, result.ok, result.text) for message in turn.messages for result in message.results]


async def test_the_target_answers_in_the_same_turn_and_stays_in_charge(desk, plays):
    await desk.link("ab")
    plays.a.append(calls("navigate_to_b"))
    turn = await desk.say("refund")
    assert (turn.text, turn.agent_name, turn.stop_reason) == ("b here", "b", "end_turn")
    assert plays.last_input("b") == [("user", "refund")]
    assert (await desk.say("thanks")).agent_name == "b"
    assert len(plays.requests_of("a")) == 1


async def test_execute_message_ends_the_targets_input_but_is_not_the_last_message(desk, plays):
    seen = []
    await desk.link("ab", handler=create_navigate_to_agent(execute_message="X"))
    await desk.link("bc", handler=create_navigate_to_agent(execute_message=lambda *args: seen.append(args) or "Y"))
    plays.a.append(calls("navigate_to_b"))
    plays.b.append(calls("navigate_to_c"))
    await desk.say("typed")
    assert plays.last_input("b") == [("user", "typed"), ("user", "X")]
    assert seen == [("cli:main", "typed", "c")]


@pytest.mark.parametrize("more", [{}, {"execute_message": lambda *_: 1 / 0}])
async def test_emit_wins_is_stored_and_calls_no_model(desk, plays, more):
    await desk.link("ab", handler=create_navigate_to_agent(emit_message="E", **more))
    plays.a.append(calls("navigate_to_b"))
    turn = await desk.say("hi")
    assert (turn.text, turn.agent_name, plays.requests_of("b")) == ("E", "b", [])
    await desk.say("again")
    assert plays.last_input("b") == [("user", "hi"), ("assistant", "E"), ("user", "again")]


async def test_an_empty_emit_message_runs_the_target(desk, plays):
    await desk.link("ab", handler=create_navigate_to_agent(emit_message=""))
    plays.a.append(calls("navigate_to_b"))
    assert (await desk.say("hi")).text == "b here"


def test_a_handler_needs_a_message():
    with pytest.raises(ValueError, match="execute_message or emit_message"):
        create_navigate_to_agent(tool_output="done")


async def test_every_callback_runs_before_anything_changes(desk, plays):
    order = []

    async def output(client_id, agent_name):
        order.append(("output", client_id, agent_name, (await desk.state())[0]))
        return "moved"

    async def execute(client_id, last_message, agent_name):
        order.append(("execute", last_message, agent_name, (await desk.state())[0]))
        return ""

    await desk.link("ab", handler=create_navigate_to_agent(execute_message=execute, tool_output=output))
    plays.a.append(calls("navigate_to_b"))
    assert results(await desk.say("hi")) == [("navigate_to_b", True, "moved")]
    assert order == [("output", "cli:main", "b", "a"), ("execute", "hi", "b", "a")]


async def test_two_hops_then_direct_switches(desk, plays):
    await desk.link("ab", "bc")
    plays.a.append(calls("navigate_to_b"))
    plays.b.append(calls("navigate_to_c"))
    assert (await desk.say("hi")).agent_name == "c"
    assert plays.last_input("c") == [("user", "hi")]
    assert await desk.state() == ("c", ["b", "c"], ["b", "c"])
    runtime, ctx = desk.runtime, await desk.ctx()
    assert await runtime.change_to_agent(ctx, "b")  # a switch by hand is no loop
    assert await desk.state() == ("b", ["b", "c"], ["b", "c", "b"])
    assert await runtime.change_to_previous_agent(ctx)
    await desk.say("next")
    assert await desk.state() == ("c", [], ["b", "c"])
    went = [(await runtime.change_to_previous_agent(ctx), (await desk.state())[0]) for _ in range(3)]
    assert went == [(True, "b"), (True, "a"), (False, "a")]
    assert await runtime.change_to_agent(ctx, "c")
    assert await runtime.change_to_default_agent(ctx)
    assert (await desk.say("who?")).agent_name == "a"


async def test_a_loop_flushes_only_its_own_hops(desk, plays):
    await desk.link("ab", "ba", handler=create_navigate_to_agent(execute_message="hop", flush_message="Again?"))
    await desk.say("earlier")
    plays.a.extend([calls("navigate_to_b"), calls("navigate_to_b")])
    plays.b.append(calls("navigate_to_a"))
    turn = await desk.say("loop")
    assert (turn.text, turn.agent_name, len(results(turn))) == ("Again?", "a", 3)
    await desk.say("new")
    earlier = [("user", "earlier"), ("assistant", "a here")]
    assert plays.last_input("a") == [*earlier, ("user", "loop"), ("assistant", "Again?"), ("user", "new")]


async def test_a_hop_to_itself_works_once_and_hops_in_separate_turns_never_flush(desk, plays):
    await desk.link("aa", "ab", "ba")
    plays.a.extend([calls("navigate_to_a"), calls("navigate_to_a")])
    assert "again" in (await desk.say("self")).text
    for source, target in ("ab", "ba", "ab"):
        getattr(plays, source).append(calls(f"navigate_to_{target}"))
        assert (await desk.say("go")).text == f"{target} here"


@pytest.mark.parametrize(("flush", "reply"), [(None, "a here"), ("Start over.", "Start over.")])
async def test_triage_accepts_then_rejects_or_flushes(desk, plays, flush, reply):
    triage = create_navigate_to_triage_agent(tool_output_accept="yes", tool_output_reject="no", flush_message=flush)
    await desk.runtime.add_navigation("a", handler=triage)
    await desk.runtime.add_navigation("b", handler=triage)
    await desk.runtime.change_to_agent(await desk.ctx(), "b")
    plays.b.append(calls("navigate_to_triage"))
    plays.a.append(calls("navigate_to_triage"))
    turn = await desk.say("other topic")
    assert (turn.text, turn.agent_name, results(turn)[0][2]) == (reply, "a", "yes")
    assert (results(turn)[1][2] == "no") == (flush is None)
    assert '"other topic"' in plays.requests_of("a")[0]["messages"][-1]["content"]


async def test_a_tool_can_hand_back_to_the_previous_agent(desk, plays):
    await desk.link("ab", "bc")
    await desk.runtime.add_navigation("c", handler=scrubjay.create_navigate_back(emit_message="Back."))
    plays.a.append(calls("navigate_to_b"))
    plays.b.append(calls("navigate_to_c"))
    plays.c.append(calls("navigate_back"))
    assert (await desk.say("hi")).agent_name == "b"
    assert (await desk.state())[2] == ["b"]


async def test_siblings_run_the_first_handoff_wins_and_tool_traffic_stays_private(desk, plays):
    ran = []

    def add(x: int = 1) -> int:
        """Adds one."""
        ran.append(x)
        return x + 1

    await desk.runtime.add_tool("a", add)
    await desk.link("ab", "ac", "ba")
    step = calls("navigate_to_b", "add", "navigate_to_c")
    plays.a.append(Step(text="<think>private</think>One moment.", calls=step.calls))
    turn = await desk.say("hi")
    assert (turn.agent_name, ran, [ok for _, ok, _ in results(turn)]) == ("b", [1], [True, True, False])
    assert "not taken" in results(turn)[2][2]
    assert plays.last_input("b") == [("user", "hi")]
    assert "private" not in str(plays.requests_of("b"))
    plays.b.append(calls("navigate_to_a"))
    assert (await desk.say("back")).text == "a here"  # the model refuses unpaired calls
    assert [role for role, _ in plays.last_input("a")].count("tool") == 3


async def test_an_unavailable_handoff_is_not_offered(desk, plays):
    await desk.link("ab", is_available={"vip": True, "other": False}.__getitem__)
    for client in ("vip", "other", "makes it raise"):
        assert (await desk.say("hi", client)).text == "a here"
    offered = [[tool["function"]["name"] for tool in request["tools"]] for request in plays.requests_of("a")]
    assert ["navigate_to_b" in names for names in offered] == [True, False, False]


async def test_a_failing_callback_changes_nothing_and_a_direct_call_raises(desk, plays, caplog):
    broken = create_navigate_to_agent(execute_message=lambda *_: 1 / 0)
    await desk.link("ab", handler=broken)
    plays.a.append(calls("navigate_to_b"))
    turn = await desk.say("hi")
    assert (turn.text, turn.stop_reason, results(turn)[0][1]) == ("a here", "end_turn", False)
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(ZeroDivisionError):
        await broken(desk.runtime, await desk.ctx(), "b")
    assert await desk.state() == ("a", [], [])
    assert (await AS_IS(desk.runtime, await desk.ctx(), "b")).text == "b here"


async def test_an_unknown_target_is_refused_by_name(desk):
    with pytest.raises(ValueError, match="nobody"):
        await desk.link(("a", "nobody"))


@pytest.mark.parametrize(("setting", "logged"), [("", True), ("[navigation]\nlog = false\n", False)])
async def test_moves_are_logged_unless_turned_off(open_embedded, plays, caplog, setting, logged):
    caplog.set_level(logging.INFO, "scrubjay")
    desk = Desk(await open_embedded(setting + ABC))
    await desk.link("ab")
    plays.a.append(calls("navigate_to_b"))
    await desk.say("hi")
    assert ("cli:main: a -> b" in caplog.text) == logged


async def test_a_users_move_is_logged_without_their_session_key(open_embedded, plays, caplog):
    caplog.set_level(logging.INFO, "scrubjay")
    desk = Desk(await open_embedded(ABC))
    await desk.link("ab")
    plays.a.append(calls("navigate_to_b"))
    ctx = await desk.runtime.build_run_context("a", "telegram:direct:987654321", user_id="telegram:987654321")
    run = (await desk.runtime.run_agent_turn(ctx, "hi")).run
    assert f"{run.conversation_id}: a -> b" in caplog.text and "987654321" not in caplog.text


async def test_the_active_agent_and_stack_survive_a_restart(open_embedded, plays, tmp_path):
    desk = Desk(await open_embedded(ABC, tmp_path / "desk.db"))
    await desk.link("ab")
    plays.a.append(calls("navigate_to_b"))
    await desk.say("hi")
    await open_embedded.close_all()
    desk = Desk(await open_embedded(ABC, tmp_path / "desk.db"))
    assert (await desk.say("still there?")).agent_name == "b"
    assert (await desk.state())[2] == ["b"]


async def test_200_customers_at_once_each_reach_their_own_agent(desk, model):
    def answer(request):
        first = request["messages"][1]["content"]
        if request["messages"][0]["content"].startswith("You are a."):
            return Step(calls=[tool_call(f"navigate_to_{first[-1]}", {})])
        return Step(text=f"{request['messages'][0]['content'][8]} serves {first}")

    model.answer = answer
    await desk.link("ab", "ac")
    wishes = [f"customer{n}x wants {'bc'[n % 2]}" for n in range(200)]
    turns = await asyncio.gather(*(desk.say(wish, f"web:{n}") for n, wish in enumerate(wishes)))
    assert [turn.text for turn in turns] == [f"{wish[-1]} serves {wish}" for wish in wishes]
    assert [str(request).count("customer") for request in model.requests] == [1] * 400


async def test_a_tool_name_is_never_taken_from_another_target(open_embedded, plays):
    runtime = await open_embedded(ABC + '\n[[agents.c.navigation]]\nto = "a"\nexecute_message = ""\n')
    desk = Desk(runtime)
    for name in ("销售", "退款", "triage"):
        await runtime.create_agent(name, model=MODEL)
    await desk.link(("a", "销售"), ("a", "销售"), ("a", "triage"), "ca")
    for clash in (
        lambda: desk.link(("a", "退款")),
        lambda: desk.link("cb", name="navigate_to_a"),
        lambda: runtime.add_navigation("a", handler=create_navigate_to_triage_agent(execute_message="")),
    ):
        with pytest.raises(Invalid, match="leads elsewhere"):
            await clash()
    await desk.link(("a", "退款"), name="refunds")
    plays.a.append(calls("navigate_to___"))
    await desk.say("hello")
    assert (await desk.state())[0] == "销售"
