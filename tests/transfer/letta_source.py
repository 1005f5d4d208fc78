"""Fills a Letta server with what a long-time user would have, and takes it away again."""

import json
from contextlib import suppress

import httpx
from letta_client import APIError

from tests.support.waiting import wait_for

TOOL = '''def NAME(a: int, b: int) -> int:
    """Adds two numbers.

    Args:
        a: One.
        b: The other.
    """
    return a + b
'''


def fill(client, mark, agents=20, long_history=2000):
    """Everything that is made has `mark` in its name. Returns the ids."""
    handles = [model.handle for model in client.models.list()]
    model = next(handle for handle in handles if handle.endswith("/gpt-4o-mini"))
    embedding = "openai/text-embedding-3-small"
    shared = client.blocks.create(label="team", value=f"{mark}: we meet on Mondays.")
    tool = client.tools.upsert(source_code=TOOL.replace("NAME", f"add_{mark}"))
    folder = client.folders.create(name=f"papers-{mark}", embedding=embedding, instructions="Read these first.")
    for name, text in (("bees.txt", "Bees dance.\nThey point at flowers.\n"), ("jays.md", "# Jays\nThey cache.\n")):
        client.folders.files.upload(folder.id, file=(name, text.encode()))
    wait_for(lambda: all(f.processing_status == "completed" for f in client.folders.files.list(folder.id).items), 300)
    person = {"identifier_key": mark, "name": f"Ada {mark}", "identity_type": "user"}
    identity = client.post("/v1/identities/", body=person, cast_to=httpx.Response).json()
    roles = ("user", "assistant")
    history = [{"role": roles[n % 2], "content": f"Line {n} of the long talk."} for n in range(long_history)]
    ids = []
    for n in range(agents):
        agent = client.agents.create(
            name=f"{mark}-{n}",
            model=model,
            embedding=embedding,
            tags=[mark, f"n{n}"],
            memory_blocks=[{"label": "human", "value": f"Number {n}."}],
            block_ids=[shared.id] if n % 2 else [],
            tool_ids=[tool.id] if n < 3 else [],
            folder_ids=[folder.id] if n in (1, 2) else [],
            identity_ids=[identity["id"]] if n in (1, 3) else [],
            **({"initial_message_sequence": history} if n == 0 else {}),
            **({"agent_type": "memgpt_v2_agent"} if n == 4 else {}),
            **({"secrets": {"TOKEN": "hush-hush"}} if n == 5 else {}),
            **({"enable_sleeptime": True} if n == 7 else {}),
        )
        ids.append(agent.id)
    _talk(client, ids)
    return {"agents": ids, "shared": shared.id, "tool": tool.id, "folder": folder.id, "identity": identity["id"]}


def _talk(client, ids):
    send = client.agents.messages.create
    client.agents.messages.compact(ids[0], compaction_settings={"mode": "all"})
    send(ids[0], input="After the summary.")
    edit = {"label": "team", "new_string": "And on Fridays."}
    send(ids[1], input=f"CALL memory_insert {json.dumps(edit)}\nSAY Noted.")
    send(ids[4], input='CALL send_message {"message": "Hello from the old loop."}')
    for n in range(3):
        client.agents.passages.create(ids[2], text=f"Fact {n} about acorns.", tags=["nuts"])
    first = client.conversations.create(agent_id=ids[3], summary="A side talk")
    list(client.conversations.messages.create(first.id, input="In a side talk."))
    fork = client.conversations.fork(first.id)
    list(client.conversations.messages.create(fork.id, input="In a fork."))
    send(ids[3], input="In the main talk.")
    ask = [{"name": "ask", "description": "Asks.", "parameters": {"type": "object", "properties": {}}}]
    call = send(ids[6], input="CALL ask {}", client_tools=ask).messages[-1].tool_call
    answer = {"type": "tool", "tool_call_id": call.tool_call_id, "tool_return": "Yes.", "status": "success"}
    send(ids[6], messages=[{"type": "approval", "approvals": [answer]}], client_tools=ask)
    send(ids[6], input="CALL ask {}", client_tools=ask)


def empty(client, made):
    def drop(delete, id):
        with suppress(APIError):
            delete(id)

    for id in reversed(made["agents"]):  # a sleep-time helper goes with its manager, so it comes first
        held = [*client.agents.blocks.list(id).items], client.archives.list(agent_id=id).items
        drop(client.agents.delete, id)
        for delete, items in zip((client.blocks.delete, client.archives.delete), held, strict=True):
            for item in items:
                drop(delete, item.id)
    drop(client.tools.delete, made["tool"])
    drop(client.folders.delete, made["folder"])
    if "identity" in made:
        drop(lambda id: client.delete(f"/v1/identities/{id}", cast_to=object), made["identity"])
