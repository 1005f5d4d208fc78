import subprocess
import sys
from typing import Literal

import pytest
from pydantic import BaseModel

import scrubjay
from tests.support.server import MODEL


class Place(BaseModel):
    city: str


async def weather(place: Place, unit: Literal["c", "f"] = "c", json: bool = False) -> dict:
    """Looks up the weather.

    Args:
        place: Where.
    """
    return {"city": place.city, "unit": unit}


@pytest.fixture
async def runtime(open_embedded):
    return await open_embedded('[tools]\nask = ["risky"]')


async def test_functions_are_tools_and_a_turn_is_an_iterator(runtime, model):
    await runtime.create_agent("helper", model=MODEL, tools=[weather])
    ctx = await runtime.build_run_context("helper")
    events = [
        e async for e in runtime.stream_agent_turn(ctx, 'CALL weather {"place": {"city": "Oslo"}}\nSAY It is cold')
    ]
    assert [event.kind for event in events] == [
        "tool_call",
        "tool_result",
        "token",
        "token",
        "token",
        "message",
        "done",
    ]
    assert [events[i].text for i in (1, -2, -1)] == ['{"city":"Oslo","unit":"c"}', "It is cold", "end_turn"]
    offered = next(tool["function"] for tool in model.requests[0]["tools"] if tool["function"]["name"] == "weather")
    assert (offered["description"], offered["parameters"]["required"]) == ("Looks up the weather.", ["place"])
    assert "Wrong arguments for weather: place" in (await runtime.run_agent_turn(ctx, "CALL weather {}")).text


async def test_creating_an_agent_again_keeps_its_memory(runtime):
    first = await runtime.create_agent("keeper", model=MODEL, memory={"human": "Ada"})
    ctx = await runtime.build_run_context("keeper")
    await runtime.run_agent_turn(ctx, 'CALL memory_insert {"label": "human", "new_string": "Keeps bees"}')
    assert await runtime.create_agent("keeper", model=MODEL, memory={"human": "nobody"}) == first
    assert await runtime.memory("keeper") == {"human": "Ada\nKeeps bees"}


async def test_approving_and_cancelling(runtime):
    await runtime.create_agent("careful", model=MODEL)
    await runtime.add_tool("careful", lambda: "did it", name="risky")
    ctx = await runtime.build_run_context("careful", session_key="one")
    assert (await runtime.run_agent_turn(ctx, "CALL risky")).stop_reason == "requires_approval"
    assert (await runtime.answer_approval(ctx, True)).text == "done: did it"
    await runtime.run_agent_turn(ctx, "CALL risky")
    assert [await runtime.cancel(ctx), await runtime.cancel(ctx)] == [True, False]


async def test_wrong_values_are_refused_before_they_are_stored(runtime):
    with pytest.raises(scrubjay.ScrubjayError, match="not None"):
        await runtime.create_agent("exact", model=MODEL, tools=[None])
    await runtime.create_agent("exact", model=MODEL)
    await runtime.add_tool("exact", lambda: "did it", name="risky")
    ctx = await runtime.build_run_context("exact")
    for delivery in (("announce", 41), ("email", "ada"), ("webhook", "no address")):
        with pytest.raises(scrubjay.ScrubjayError, match=r"delivery\.|webhook needs"):
            await runtime.run_agent_turn(ctx, "hi", scrubjay.Delivery(*delivery))
    with pytest.raises(scrubjay.ScrubjayError, match=r"delivery\.to"):
        await anext(runtime.stream_agent_turn(ctx, "hi", scrubjay.Delivery("announce", 41)))
    await runtime.run_agent_turn(ctx, "CALL risky")
    with pytest.raises(scrubjay.ScrubjayError, match="True or False"):
        await runtime.answer_approval(ctx, "no")
    assert (await runtime.answer_approval(ctx, True)).text == "done: did it"


async def test_a_wrong_argument_is_named_and_leaves_no_agent_behind(runtime):
    def opaque(process: subprocess.Popen): ...

    async def endless():
        yield

    for wrong, problem in [
        ({"name": ""}, "name is empty"),
        ({"name": " "}, "name is empty"),
        ({"name": "\u200b"}, "name is empty"),
        ({"name": None}, "name must be a string"),
        ({"memory": {"": "x"}}, "label is empty"),
        ({"memory": {"age": 41}}, "'age' must be a string"),
        ({"tools": [lambda: 1]}, "can't name a tool"),
        ({"tools": [opaque]}, "opaque.* can't be described"),
        ({"tools": endless}, "returns its result"),
    ]:
        with pytest.raises(scrubjay.ScrubjayError, match=problem):
            await runtime.create_agent(**{"name": "half", "model": MODEL} | wrong)
    with pytest.raises(scrubjay.ScrubjayError, match="No agent is named"):
        await runtime.memory("half")

    await runtime.create_agent("whole", model=MODEL)
    with pytest.raises(scrubjay.ScrubjayError, match="`session_key` must be a string"):
        await runtime.build_run_context("whole", session_key=42)
    with pytest.raises(scrubjay.ScrubjayError, match="`message` must be a string"):
        await runtime.run_agent_turn(await runtime.build_run_context("whole"), [{"role": "user", "content": "hi"}])
    handler = scrubjay.create_navigate_back()
    for wrong in ({"name": "go back"}, {"description": 5}, {"is_available": False}, {"handler": print}):
        with pytest.raises(scrubjay.ScrubjayError, match=next(iter(wrong))):
            await runtime.add_navigation("whole", **{"handler": handler} | wrong)


async def test_functions_reach_a_declared_agent_in_any_letter_case(open_embedded):
    runtime = await open_embedded(f'[agents.jay]\nmodel = "{MODEL}"')
    agent_id = await runtime.create_agent("Jay", tools=[weather])
    ctx = await runtime.build_run_context("Jay")
    assert ctx.agent.id == agent_id and "weather" in [tool.name for tool in ctx.tools]


async def test_a_workspace_may_be_under_the_users_home(runtime, tmp_path):
    await runtime.create_agent("homely", model=MODEL)
    assert (await runtime.build_run_context("homely", workspace="~/desk")).workspace == tmp_path / "desk"
    with pytest.raises(scrubjay.ScrubjayError, match="not UTF-8"):
        await runtime.build_run_context("homely", workspace=tmp_path / "caf\udce9")


async def test_a_models_failure_is_in_the_result(runtime):
    await runtime.create_agent("unlucky", model=MODEL)
    turn = await runtime.run_agent_turn(await runtime.build_run_context("unlucky"), "FAIL 400")
    assert turn.stop_reason == "llm_api_error"
    assert "Scripted failure" in turn.error


def test_every_public_name_loads_and_importing_the_package_loads_none():
    assert all(getattr(scrubjay, name) for name in dir(scrubjay))
    code = "import scrubjay, sys; print([name for name in sys.modules if name.startswith('scrubjay.')])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


async def test_a_copy_of_an_agent_works_in_the_turns_workspace(runtime, tmp_path, model):
    (desk := tmp_path / "desk").mkdir()
    (desk / "AGENTS.md").write_text("Count the bees.")
    await runtime.create_agent("keeper", model=MODEL, tools=["delegate_task"])
    ctx = await runtime.build_run_context("keeper", workspace=desk)
    await runtime.run_agent_turn(ctx, 'CALL delegate_task {"task": "Begin."}')
    assert ["Count the bees." in request["messages"][0]["content"] for request in model.requests] == [True] * 3
