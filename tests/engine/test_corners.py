"""Turns at the meeting points of two features."""

import asyncio
import json
import sys

import httpx
import pytest

from scrubjay.domain.runs import ContextRequest
from scrubjay.embedded import Runtime
from tests.support.histories import history, texts
from tests.support.scripted_model import Step
from tests.support.waiting import wait_for

ASK = [{"name": "ask"}]


def send(http, agent, content, route="", headers=None, **more):
    return http.post(f"/v1/agents/{agent.id}/messages{route}", json={"input": content, **more}, headers=headers)


def pause(http, agent, calls=1):
    """Returns the ids of the client-side calls that the turn waits on."""
    reply = send(http, agent, "PARALLEL " + json.dumps(ASK * calls), client_tools=ASK).json()
    return [call["tool_call_id"] for call in reply["messages"][-1]["tool_calls"]]


def answer(http, agent, ids, text):
    returns = [{"tool_call_id": id, "status": "success", "tool_return": text} for id in ids]
    body = {"messages": [{"type": "tool_return", "tool_returns": returns}], "client_tools": ASK}
    return http.post(f"/v1/agents/{agent.id}/messages", json=body)


def test_a_resend_joins_a_request_whose_text_was_once_refused(http, new_agent, model):
    agent, text = new_agent(), "WAIT slow\nSAY once"
    ids = pause(http, agent)
    assert send(http, agent, text).status_code == 409
    answer(http, agent, ids, "fine").raise_for_status()
    path, body = f"/v1/agents/{agent.id}/messages", {"input": text}
    with pytest.raises(httpx.TimeoutException):
        http.post(path, json=body, timeout=0.2)
    wait_for(lambda: text in texts(history(http, agent.id), "user"))
    model.release("slow")
    send(http, agent, text, headers={"x-stainless-retry-count": "1"}).raise_for_status()
    assert texts(history(http, agent.id), "user").count(text) == 1


@pytest.mark.parametrize(("calls", "letter"), [(6, "x"), (2, "語")])
def test_large_results_of_one_step_are_cut_to_fit_a_small_window(http, new_agent, model, calls, letter):
    agent = new_agent(context_window_limit=8000)
    ids = pause(http, agent, calls)
    model.context_limit, model.answer = 8000, lambda request: Step(text="Read.")
    assert answer(http, agent, ids, letter * 50_000).status_code == 200


def test_a_failed_answer_that_is_resumed_after_another_turn_gives_the_model_something_to_do(http, new_agent, model):
    agent = new_agent()
    ids = pause(http, agent)
    model.answer = lambda request: Step(fail=401)
    assert answer(http, agent, ids, "fine").status_code == 401
    model.answer = None
    send(http, agent, "meanwhile").raise_for_status()
    answer(http, agent, ids, "fine").raise_for_status()
    assert model.requests[-1]["messages"][-1]["role"] != "assistant"


def test_a_question_is_answered_by_the_agent_that_was_asked(http, new_agent, model):
    tool = "send_message_to_agent_and_wait_for_reply"
    first, second = new_agent(system="I am first."), new_agent(system="I am second.", tools=[tool])
    http.post(f"/v1/conversations/{first.id}/navigation", json={"to": second.id}).raise_for_status()
    send(http, first, f"CALL {tool} " + json.dumps({"message": "hi", "other_agent_id": first.id})).raise_for_status()
    assert model.requests[1]["messages"][0]["content"].startswith("I am first.")


def test_a_task_for_a_copy_of_oneself_keeps_to_the_conversations_isolated_blocks(client, http, new_agent, model):
    agent = new_agent(tools=["delegate_task"])
    conversation = client.conversations.create(agent_id=agent.id, extra_body={"isolated_block_labels": ["human"]})
    task = {"task": 'CALL memory_insert {"label": "human", "new_string": "Private."}'}
    body = {"input": f"CALL delegate_task {json.dumps(task)}", "streaming": False}
    assert "Private." in http.post(f"/v1/conversations/{conversation.id}/messages", json=body).text
    assert client.agents.blocks.retrieve("human", agent_id=agent.id).value == "Name: Ada."


def test_the_context_view_refuses_another_agents_conversation(client, http, new_agent):
    other = client.conversations.create(agent_id=new_agent().id)
    assert http.get(f"/v1/agents/{new_agent().id}/context", params={"conversation_id": other.id}).status_code == 404


def test_a_cancelled_message_that_waited_is_not_the_last_one_typed(http, new_agent, model):
    first, second = new_agent(), new_agent()
    edge = {"to": second.id, "name": "onward", "emit_message": "{last_message}"}
    http.post(f"/v1/agents/{first.id}/navigation", json=edge).raise_for_status()
    send(http, first, "WAIT slow\nCALL onward {}", "/async")
    withdrawn = send(http, first, "withdrawn", "/async").json()
    http.post(f"/v1/agents/{first.id}/messages/cancel", json={"run_ids": [withdrawn["id"]]}).raise_for_status()
    model.release("slow")
    assert wait_for(lambda: texts(history(http, first.id), "assistant")) == ["WAIT slow\nCALL onward {}"]


async def test_a_question_from_a_group_chat_does_not_open_the_private_memory_file(start_runtime, model, tmp_path):
    (tmp_path / "MEMORY.md").write_text("A private matter.")
    tool = "send_message_to_agent_and_wait_for_reply"
    runtime = await start_runtime(
        f'[defaults]\nmodel = "openai/gpt-4o-mini"\n'
        f'[agents.first.tools]\nadd = ["{tool}"]\n[agents.second]\nworkspace = "{tmp_path}"\n'
    )
    request = ContextRequest("first", session_key="telegram:group:1", entry="channel")
    ctx = await runtime.contexts.build(runtime.store, request)
    await runtime.run_agent_turn(ctx, f"CALL {tool} " + json.dumps({"message": "hi", "other_agent_id": "second"}))
    assert ["A private matter." in json.dumps(request) for request in model.requests] == [False] * 3


async def test_a_function_that_exits_or_meets_a_cancelled_task_is_a_failed_call(start_runtime, model):
    async def impatient() -> str:
        """Waits for a task that was cancelled."""
        task = asyncio.create_task(asyncio.Event().wait())
        task.cancel()
        return await task

    def leave() -> str:
        """Exits, as argparse does on a wrong argument."""
        sys.exit(2)

    functions = {}
    runtime = Runtime(await start_runtime(tool_sources=[lambda agent: functions[agent.id].values()]), functions)
    await runtime.create_agent("helper", model="openai/gpt-4o-mini", tools=[impatient, leave])
    ctx = await runtime.build_run_context("helper")
    assert "restarted" not in (await runtime.run_agent_turn(ctx, "CALL impatient {}")).text
    left = await runtime.run_agent_turn(ctx, "CALL leave {}")
    assert (left.stop_reason, [result.ok for result in left.messages[1].results]) == ("end_turn", [False])
