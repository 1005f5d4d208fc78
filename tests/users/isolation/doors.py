"""The entry points. Each puts a text to the person's agent, as that person."""

import time

from tests.support.waiting import until
from tests.users.isolation.routes import tool_call
from tests.users.isolation.world import HOOK

WEB_CHAT = "web"  # everybody's has the same id


async def _post(world, path, body, headers=None, **query):
    response = await world.request("POST", path, body, headers, **query)
    assert response.is_success, f"{path}: {response.text}"
    return response


def _agent(world, person):
    return f"/v1/agents/{world.agents[person.agent]}"


def _header(person, name="x-scrubjay-user"):
    return {name: person.user_id.encode()} if person.user_id else {}


def _session_key(person):
    return f"telegram:{'group' if person.kind == 'group' else 'direct'}:{person.chat}"


async def send(world, person, text):
    body = {"input": text, "use_assistant_message": False, **person.named}
    await _post(world, f"{_agent(world, person)}/messages", body)


async def stream(world, person, text):
    body = {"input": text, "stream_tokens": True}
    await _post(world, f"{_agent(world, person)}/messages/stream", body, _header(person))


async def background(world, person, text):
    await _post(world, f"{_agent(world, person)}/messages/async", {"input": text}, **person.named)


async def token(world, person, text):
    await _post(world, f"{_agent(world, person)}/messages", {"input": text}, person.token)


async def conversation(world, person, text):
    """It names no user: the conversation does."""
    await _post(world, f"/v1/conversations/{person.conversation}/messages", {"input": text})


async def isolated_conversation(world, person, text):
    body, agent_id = {"isolated_block_labels": ["human"]}, world.agents[person.agent]
    made = await _post(world, "/v1/conversations/", body, person.token, agent_id=agent_id)
    await _post(world, f"/v1/conversations/{made.json()['id']}/messages", {"input": text}, person.token)


async def batch(world, person, text):
    request = {"agent_id": world.agents[person.agent], "input": text, **person.named}
    await _post(world, "/v1/messages/batches", {"requests": [request]})


async def completion(world, person, text):
    field = world.random.choice(["user", "safety_identifier", None])
    body = {"model": person.agent, "messages": [{"role": "user", "content": text}], "stream": field == "user"}
    named = {field: person.user_id} if field and person.user_id else {}
    await _post(world, "/v1/chat/completions", body | named, {} if field else _header(person, "x-openwebui-user-id"))


async def front_end(world, person, text):
    """Everybody's chat begins alike."""
    history = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "echo: hi"}]
    history.append({"role": "user", "content": text})
    path, field = world.random.choice([("chat/completions", "messages"), ("responses", "input")])
    headers = _header(person, "x-openwebui-user-id") | world.random.choice([{}, {"x-scrubjay-chat": text[-40:]}])
    await _post(world, f"/openai/v1/{path}", {"model": person.agent, field: history}, headers)


def _token_or_key(world, person):
    return world.random.choice([person.token, _header(person)])


async def ai_sdk(world, person, text):
    body = {"id": WEB_CHAT, "message": {"id": text[-40:], "role": "user", "parts": [{"type": "text", "text": text}]}}
    await _post(world, f"{_agent(world, person)}/ai-sdk", body, _token_or_key(world, person))


async def ag_ui(world, person, text):
    body = {"threadId": WEB_CHAT, "runId": "1", "messages": [{"id": text[-40:], "role": "user", "content": text}]}
    await _post(world, f"{_agent(world, person)}/ag-ui", body, _token_or_key(world, person))


async def mcp_tool(world, person, name, **arguments):
    world.actor, headers = person, _token_or_key(world, person)
    response = await _post(world, "/mcp", tool_call(name, **arguments), headers, agent=person.agent)
    assert not response.json()["result"]["isError"], response.text


async def mcp(world, person, text):
    await mcp_tool(world, person, "ask", message=text)


async def chat(world, person, text):
    def posts():
        return sum(post.chat == person.chat for post in world.telegram.posts)

    before, group = posts(), person.kind == "group"
    await world.telegram.say(person.sender, text, person.chat if group else None, mention=group)
    await until(lambda: posts() > before, 20)


async def job(world, person, text, session="main"):
    """A customer's agent is the owner's too, so its jobs would rightly be announced to the owner."""
    body = {"agent": person.agent, "message": text, "every": "24h", "session": session, **person.named}
    quiet = {"delivery": {"mode": "none"}} if person.kind == "customer" else {}
    made = await _post(world, "/v1/schedules", body | quiet | {"name": text[-40:]})
    await world.operator("POST", f"/schedules/{made.json()['id']}/run")


async def isolated_job(world, person, text):
    await job(world, person, text, "isolated")


async def scheduled_message(world, person, text):
    body = {"messages": [{"role": "user", "content": text}], "schedule": {"scheduled_at": time.time() * 1000 + 1e8}}
    made = await _post(world, f"{_agent(world, person)}/schedule", body | person.named)
    await world.operator("POST", f"/schedules/{made.json()['id']}/run")


async def webhook(world, person, text):
    """It reaches a user or a group by their chat's session key."""
    session = _session_key(person) if person.kind in ("user", "group") else f"hook:{person.agent}"
    body = {"message": text, "agent_id": person.agent, "session_key": session, "deliver": person.kind != "customer"}
    await _post(world, world.random.choice(["/hooks/agent", "/v1/hooks/agent"]), body, HOOK)


async def wake(world, person, text):
    await _post(world, world.random.choice(["/hooks/wake", "/v1/hooks/wake"]), {"text": text}, HOOK)


async def python(world, person, text):
    key = _session_key(person) if person.kind == "group" else None
    ctx = await world.runtime.build_run_context(person.agent, key, **person.named)
    world.receive(person, repr(await world.runtime.run_agent_turn(ctx, text)), "a turn's result in Python")


def lasting_doors(person):
    """Those that lead to the same conversation each time."""
    by_api = [send, stream, background, token, conversation, batch, completion, job, scheduled_message]
    return [
        *(by_api if person.token else ()),
        *([chat] if person.chat else ()),
        *([webhook] if person.chat or person.kind == "customer" else ()),
        *([wake] if person.kind == "owner" else ()),
    ]


def all_doors(person):
    by_api = [isolated_conversation, isolated_job, front_end, ai_sdk, ag_ui, mcp]
    return [*lasting_doors(person), *(by_api if person.token else ())]
