"""Any node takes any request."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from tests.support.waiting import wait_for


def test_turns_keep_their_order_across_nodes(pair, model, agent_on, said):
    agent = agent_on(pair[0])
    texts = ["WAIT all\nSAY first", *(f"message {n}" for n in range(9))]
    runs = [node.client.agents.messages.create_async(agent, input=text) for node, text in zip(cycle(pair), texts)]
    model.release("all")
    wait_for(lambda: pair[0].client.runs.retrieve(runs[-1].id).status == "completed")
    assert said(pair[1], agent) == [texts[0], "first", *(line for t in texts[1:] for line in (t, f"echo: {t}"))]


def test_one_message_sent_to_both_nodes_at_once_runs_once(pair, model, agent_on, said):
    agent, message = agent_on(pair[0]), {"role": "user", "content": "SAY once", "otid": "same"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda node: node.client.agents.messages.create(agent, messages=[message]), pair * 3))
    assert len({reply.messages[-1].id for reply in replies}) == len(model.requests) == 1
    assert said(pair[0], agent) == ["SAY once", "once"]


def test_a_stream_is_rejoined_on_the_other_node(pair, model, agent_on):
    one, two = pair
    agent = agent_on(one)
    script = 'CALL memory_insert {"label": "human", "new_string": "bees"}\nWAIT joined\nSAY noted, with thanks'
    options = {"background": True, "stream_tokens": True, "include_pings": False}
    original = one.client.agents.messages.create(agent, input=script, streaming=True, **options)
    first = next(original)
    rejoined = two.client.runs.messages.stream(first.run_id, starting_after=first.seq_id, include_pings=False)
    model.release("joined")
    rest = [event.to_dict() for event in original]
    assert [event.to_dict() for event in rejoined] == rest
    assert rest[-2]["stop_reason"] == "end_turn"


def test_a_run_is_cancelled_from_the_other_node(pair, model, agent_on):
    one, two = pair
    agent = agent_on(one)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(one.client.agents.messages.create, agent, input="WAIT never\nSAY late")
        wait_for(lambda: model.requests)
        assert list(two.client.agents.messages.cancel(agent).values()) == ["cancelled"]
        assert waiting.result().stop_reason.stop_reason == "cancelled"
    assert two.client.agents.messages.create(agent, input="SAY next").messages[-1].content == "next"


def test_an_approval_is_given_on_the_other_node(pair, model, agent_on):
    one, two = pair
    agent = agent_on(one)
    one.client.agents.tools.update_approval("memory_insert", agent_id=agent, body_requires_approval=True)
    asked = one.client.agents.messages.create(agent, input='CALL memory_insert {"label": "human", "new_string": "x"}')
    yes = {"type": "approval", "approve": True, "tool_call_id": asked.messages[-1].tool_call.tool_call_id}
    answered = two.client.agents.messages.create(agent, messages=[{"type": "approval", "approvals": [yes]}])
    assert answered.stop_reason.stop_reason == "end_turn"
    assert one.client.agents.blocks.retrieve("human", agent_id=agent).value == "x"


def test_the_next_turn_sees_what_the_other_node_wrote(pair, model, agent_on):
    agent = agent_on(pair[0])
    for number, (writer, speaker) in enumerate([pair, pair[::-1]] * 2):
        source = f'def fresh() -> str:\n    """Edition {number}."""\n    return "result {number}"'
        writer.client.agents.tools.attach(writer.client.tools.upsert(source_code=source).id, agent_id=agent)
        writer.client.agents.blocks.update("human", agent_id=agent, value=f"fact {number}")
        writer.client.agents.update(agent, system=f"rule {number}")
        model.reset()
        reply = speaker.client.agents.messages.create(agent, input="CALL fresh {}")
        assert all(f"{word} {number}" in json.dumps(model.requests[0]) for word in ("Edition", "fact", "rule"))
        assert f"result {number}" in reply.messages[-1].content


def test_agents_on_two_nodes_lose_no_edit_of_a_shared_block(pair, model, agent_on):
    block = pair[0].client.blocks.create(label="team", value="").id
    agents = [agent_on(pair[0], block_ids=[block]) for _ in range(8)]

    def edit(node, agent):
        node.client.agents.messages.create(
            agent, input=f'CALL memory_insert {{"label": "team", "new_string": "{agent}"}}'
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(edit, cycle(pair), agents))
    assert sorted(pair[1].client.blocks.retrieve(block).value.split()) == sorted(agents)


def test_a_keys_limit_and_revocation_hold_on_every_node(pair):
    key = pair[0].http.post("/v1/keys/", json={"name": "shop", "rate_limit": 2}).json()["key"]

    def status(node):
        return node.http.get("/v1/blocks/", headers={"authorization": f"Bearer {key}"}).status_code

    assert [status(node) for node in pair * 2] == [200, 200, 429, 429]
    pair[0].http.delete("/v1/keys/shop")
    assert status(pair[1]) == 401
