"""Providers' oddities as the SDK sees them, through a real server."""

import asyncio
import json

import pytest
from letta_client import APIError, AsyncLetta

from tests.models.stand_in import call, chunk, say, stream
from tests.models.test_anthropic import BLOCKS, EVENTS, NEW, block, message

WEATHER = 'def weather(city: str):\n    """The weather."""\n    return f"Rain in {city}"\n'


class Chat:
    def __init__(self, server, client, streamed):
        self.server, self.client, self.streamed = server, client, streamed

    async def begin(self, model, **fields):
        tool = await self.client.tools.create(source_code=WEATHER)
        self.agent_id = (await self.client.agents.create(model=model, tool_ids=[tool.id], **fields)).id

    async def send(self, **body):
        if not self.streamed:
            return (await self.client.agents.messages.create(self.agent_id, **body)).messages
        events = await self.client.agents.messages.create(self.agent_id, streaming=True, stream_tokens=True, **body)
        return [event async for event in events]

    async def history(self):
        return (await self.client.agents.messages.list(self.agent_id)).items

    async def restart(self):
        await asyncio.to_thread(self.server.restart)


@pytest.fixture(params=[False, True], ids=["blocking", "streamed"])
async def chat(request, lab, start_server, tmp_path):
    config = f'[providers.lab]\nbase_url = "{lab.root}/v1"\nmodels = ["m"]\nretries = 1\n'
    env = {"ANTHROPIC_API_KEY": "sk-ant-test", "ANTHROPIC_BASE_URL": lab.root}
    server = await asyncio.to_thread(start_server, config=config, env=env, db=tmp_path / "kept.db")
    async with AsyncLetta(base_url=server.url, max_retries=0) as client:
        yield Chat(server, client, request.param)


def of(kind, messages):
    return [each for each in messages if each.message_type == f"{kind}_message"]


def said(messages):
    thought = "".join(each.reasoning for each in of("reasoning", messages))
    return thought, "".join(each.content for each in of("assistant", messages))


async def test_loose_dialects_across_a_restart(lab, chat):
    await chat.begin("lab/m")
    calls = [call("weather", {"city": "Oslo"}, index=0), call("weather", '{"city": "Bern"}', index=1)]
    broken = [call("weather", "{", index=0)]
    if chat.streamed:
        thinking = stream(*map(chunk, ("<thi", "nk>hm</th", "ink>Hi")), chunk(finish="stop"))
        lab.script(stream(*(chunk(tool_calls=[each]) for each in calls)), stream(chunk(tool_calls=broken)), thinking)
    else:
        lab.script(say(tool_calls=calls), say(tool_calls=broken), say("<think>hm</think>Hi"))
    reply = await chat.send(input="Weather?")
    results = [result for each in of("tool_return", reply) for result in each.tool_returns]
    assert [(r.status, r.tool_return) for r in results[:2]] == [("success", f"Rain in {c}") for c in ("Oslo", "Bern")]
    assert (results[2].status, said(reply)) == ("error", ("hm", "Hi"))
    ids = [result.tool_call_id for result in results]
    assert len(set(ids)) == 3

    await chat.restart()
    listed = [each for shown in of("tool_call", await chat.history()) for each in shown.tool_calls]
    assert ([each.tool_call_id for each in listed], json.loads(listed[0].arguments)) == (ids, {"city": "Oslo"})
    assert said(await chat.send(input="Thanks.")) == ("hm", "Hi")
    sent = [each for turn in lab.bodies[-1]["messages"] for each in turn.get("tool_calls", ())]
    assert [each["id"] for each in sent] == ids
    assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in sent)


async def test_a_call_written_as_text_waits_for_approval_and_silence_is_an_error(lab, chat):
    await chat.begin("lab/m")
    await chat.client.agents.tools.update_approval("weather", agent_id=chat.agent_id, body_requires_approval=True)
    text = json.dumps({"name": "weather", "arguments": {"city": "Oslo"}})
    lab.script(stream(chunk(text[:9]), chunk(text[9:], "stop")) if chat.streamed else say(text), say("Wet."))
    reply = await chat.send(input="Weather?")
    assert said(reply) == ("", "") and not of("tool_return", reply)
    answer = {
        "type": "approval",
        "approve": True,
        "tool_call_id": of("approval_request", reply)[0].tool_call.tool_call_id,
    }
    await chat.send(messages=[{"type": "approval", "approvals": [answer]}])
    assert [each.tool_return for each in of("tool_return", await chat.history())] == ["Rain in Oslo"]

    lab.script(stream(done=False))
    asked = len(lab.bodies)
    with pytest.raises(APIError, match="The model failed"):
        await chat.send(input="And now?")
    assert len(lab.bodies) == asked + 2
    lab.script(say("Dry."))
    assert said(await chat.send(input="Again?")) == ("", "Dry.")


async def test_thinking_blocks_go_back_unchanged_after_a_restart(lab, chat):
    await chat.begin(f"anthropic/{NEW}")
    await chat.client.agents.tools.update_approval("weather", agent_id=chat.agent_id, body_requires_approval=True)
    first = stream(*EVENTS, done=False) if chat.streamed else message(*BLOCKS, stop_reason="tool_use")
    lab.script(first, message({"type": "text", "text": "Wet."}, stop_reason="end_turn"), model=NEW)
    assert said(await chat.send(input="Weather?")) == ("hm", "Looking.")

    await chat.restart()
    assert said(await chat.history()) == ("hm", "Looking.")
    answer = {"type": "approval", "approve": True, "tool_call_id": BLOCKS[-1]["id"]}
    assert said(await chat.send(messages=[{"type": "approval", "approvals": [answer]}])) == ("", "Wet.")
    _, thought, result = lab.bodies[-1]["messages"]
    assert thought["content"] == BLOCKS and "Rain in Oslo" in json.dumps(result)


async def test_a_call_that_the_output_limit_cut_off_does_not_run(lab, chat):
    await chat.begin("lab/m")
    bare = [call("weather", "", index=0)]
    lab.script(
        stream(chunk(tool_calls=bare, finish="length")) if chat.streamed else say(None, "length", tool_calls=bare)
    )
    await chat.send(input="Weather?", max_steps=1)
    await chat.client.agents.update(chat.agent_id, model=f"anthropic/{NEW}")
    lab.script(message(BLOCKS[-1], stop_reason="max_tokens"), model=NEW)
    await chat.send(input="Weather?", max_steps=1)
    results = of("tool_return", await chat.history())
    assert ["could not be read" in each.tool_return for each in results] == [True, True]


async def test_a_replay_leaves_out_a_try_that_broke_and_has_the_dates_of_the_history(lab, chat):
    async def slowly(request):
        response = await stream(chunk("Who"), done=False)(request)
        await asyncio.sleep(1)  # dates are in whole seconds
        await response.write(f"data: {json.dumps(chunk('le', 'stop'))}\n\n".encode())
        return response

    await chat.begin("lab/m")
    lab.script(stream(chunk("Hal"), done=False), slowly)
    run_id = (await chat.send(input="Hi"))[0].run_id
    replay = [event async for event in await chat.client.runs.messages.stream(run_id)]
    (listed,) = of("assistant", await chat.history())
    assert said(replay) == ("", "Whole")
    assert {(each.id, each.date) for each in of("assistant", replay)} == {(listed.id, listed.date)}


async def test_all_of_a_messages_reasoning_is_streamed_as_it_is_listed(lab, chat):
    await chat.begin(f"anthropic/{NEW}", agent_type="memgpt_v2_agent")
    blocks = [BLOCKS[0], BLOCKS[0] | {"thinking": "so"}, *BLOCKS[2:]]
    events = [event for index, each in enumerate(blocks) for event in block(index, each)]
    lab.script(stream(*events) if chat.streamed else message(*blocks), model=NEW)
    reply = await chat.send(input="Weather?")
    assert said(reply)[0] == of("reasoning", await chat.history())[-1].reasoning == "hm\nso\nLooking."


async def test_a_completions_reasoning_effort_reaches_the_model(lab, chat):
    await chat.begin("lab/m")
    lab.script(say("Hi"))
    body = {"model": chat.agent_id, "messages": [{"role": "user", "content": "Hi"}], "stream": chat.streamed}
    await asyncio.to_thread(chat.server.http.post, "/v1/chat/completions", json=body | {"reasoning_effort": "low"})
    assert lab.bodies[-1]["reasoning_effort"] == "low"
