import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.agents.sleeptime import sync_helper
from scrubjay.domain.messages import new_message
from scrubjay.domain.runs import TurnOptions
from scrubjay.store.groups import GROUPS, sleeptime_of
from scrubjay.store.runs import RUNS
from tests.support.server import MODEL
from tests.support.waiting import wait_for

ASK, BY_TAGS = "send_message_to_agent_and_wait_for_reply", "send_message_to_agents_matching_tags"
TELL, DELEGATE = "send_message_to_agent_async", "delegate_task"


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


def ask(agent, message):
    return call(ASK, other_agent_id=agent.id, message=message)


def returned(reply):
    return [(m.status, m.tool_return) for m in reply.messages if m.message_type == "tool_return_message"]


def said_by(client, agent):
    listed = client.agents.messages.list(agent.id).items
    return [message.content for message in listed if message.message_type == "assistant_message"]


@pytest.fixture
def member(new_agent):
    return lambda **fields: new_agent(tools=[ASK, BY_TAGS, TELL, DELEGATE], **fields)


def test_five_questions_get_four_answers_in_order_and_one_error(client, member):
    a, b = member(), member()
    scripts = ["SAY one", "SAY two", "FAIL 400", "SAY three", "SAY four"]
    results = returned(client.agents.messages.create(a.id, input="\n".join(ask(b, script) for script in scripts)))
    assert [json.loads(text)["response"] for status, text in results if status == "success"] == [
        ["one"],
        ["two"],
        ["three"],
        ["four"],
    ]
    assert results[2][0] == "error"
    assert "Scripted failure 400" in results[2][1]
    assert said_by(client, b) == ["one", "two", "three", "four"]


def test_by_tags_a_failure_is_that_agents_entry(client, member):
    team = uuid.uuid4().hex
    a = member(tags=[team, "x"])
    good, bad, _ = member(tags=[team, "x"]), member(tags=[team, "y"], model="openai/down"), member(tags=[team])
    reply = client.agents.messages.create(
        a.id, input=call(BY_TAGS, message="SAY hi", match_all=[team], match_some=["x", "y"])
    )
    first, second = json.loads(returned(reply)[0][1])
    assert first == {"agent_id": good.id, "response": ["hi"]}
    assert (second["agent_id"], "down" in second["error"]) == (bad.id, True)


def test_a_one_way_message_does_not_wait(client, member, model):
    a, b = member(), member()
    reply = client.agents.messages.create(a.id, input=call(TELL, other_agent_id=b.id, message="WAIT slow\nSAY got it"))
    assert (returned(reply)[0][0], said_by(client, b)) == ("success", [])
    model.release("slow")
    wait_for(lambda: said_by(client, b) == ["got it"])


def test_a_sub_agent_works_in_a_fresh_conversation(client, member, model):
    a = member()
    client.agents.messages.create(a.id, input="a secret")
    assert returned(client.agents.messages.create(a.id, input=call(DELEGATE, task="count"))) == [
        ("success", "echo: count")
    ]
    assert [message["content"] for message in model.requests[-2]["messages"][1:]] == ["count"]


def test_a_cycle_is_refused(client, member):
    a, b = member(), member()
    assert "cycle" in returned(client.agents.messages.create(a.id, input=ask(b, ask(a, "hello"))))[0][1]


def test_two_agents_that_ask_each_other_at_once_both_get_answers(client, member, model):
    a, b = member(), member()
    with ThreadPoolExecutor() as pool:
        send = client.agents.messages.create
        both = [pool.submit(send, x.id, input=f"WAIT both\n{ask(y, 'SAY fine')}") for x, y in ((a, b), (b, a))]
        wait_for(lambda: len(model.requests) == 2)
        model.release("both")
    assert [json.loads(returned(each.result())[0][1])["response"] for each in both] == [["fine"], ["fine"]]


def test_a_cancel_reaches_children_and_grandchildren(client, member, model):
    a, b, c = member(), member(), member()
    run = client.agents.messages.create_async(a.id, input=ask(b, ask(c, "WAIT never")))
    wait_for(lambda: len(model.requests) == 3)
    client.agents.messages.cancel(a.id, run_ids=[run.id])
    assert [client.runs.list(agent_id=agent.id).items[0].status for agent in (a, b, c)] == ["cancelled"] * 3


def test_time_is_limited(start_server):
    client = start_server(config="[teams]\ntimeout = 1").client
    a, b = (client.agents.create(model=MODEL, tools=[ASK]) for _ in range(2))
    assert "time limit" in returned(client.agents.messages.create(a.id, input=ask(b, "WAIT never")))[0][1]


def test_depth_is_limited(start_server):
    client = start_server(config="[teams]\nmax_depth = 1").client
    a, b, c = (client.agents.create(model=MODEL, tools=[ASK]) for _ in range(3))
    assert "at most 1 levels deep" in returned(client.agents.messages.create(a.id, input=ask(b, ask(c, "hi"))))[0][1]


async def test_a_sleeptime_pass_has_no_more_rights_than_the_turn_that_set_it_off(start_runtime):
    runtime = await start_runtime("[agents.a]")
    agent = (await runtime.build_run_context("a")).agent

    async def enable(tx):
        await sync_helper(tx, await update_agent(tx, replace(agent, enable_sleeptime=True)))
        group = await sleeptime_of(tx, agent.id)
        await GROUPS.update(tx, replace(group, frequency=1))
        return group.agent_ids[0]

    helper_id = await runtime.store.write(enable)
    ctx, hello = await runtime.build_run_context("a"), [new_message("user", "hello")]
    await (await runtime.engine.submit(ctx, hello, TurnOptions(public_only=True))).result()
    assert (await RUNS.first(runtime.store, "agent_id = ?", helper_id)).options.public_only
