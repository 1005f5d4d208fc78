import pytest

from scrubjay.domain.errors import ConfigError
from tests.navigation.swarm import ABC, calls
from tests.support.server import MODEL

TO_B = '[[agents.a.navigation]]\nto = "b"\nexecute_message = "{agent_name} for {client_id}: {last_message}"\n'


def test_an_unchanged_client_keeps_posting_to_the_first_agent(start_server, plays):
    server = start_server(config=ABC + TO_B + '[[agents.b.navigation]]\nkind = "triage"\n')
    client, ids = server.client, {agent.name: agent.id for agent in server.client.agents.list()}
    plays.a.append(calls("navigate_to_b"))
    reply = client.agents.messages.create(ids["a"], input="{agent_name} {0}").messages
    assert [m.message_type for m in reply] == ["tool_call_message", "tool_return_message", "assistant_message"]
    assert (reply[0].name, reply[-1].name, reply[-1].agent_id) == ("a", "b", ids["b"])
    assert plays.last_input("b")[-1][1] == f"b for conv-{ids['a'][6:]}: {{agent_name}} {{0}}"

    server.restart()
    pieces = client.agents.messages.stream(ids["a"], input="more", stream_tokens=True, include_pings=False)
    assert {piece.name for piece in pieces if piece.message_type == "assistant_message"} == {"b"}
    plays.b.append(calls("navigate_to_triage"))
    shown = server.http.post(
        f"/v1/agents/{ids['a']}/messages", json={"input": "other", "include_handoff_messages": True}
    )
    assert [m["event_data"] for m in shown.json()["messages"] if "event_data" in m] == [{"from": "b", "to": "a"}]
    assert server.run("graph").stdout.splitlines() == [
        "flowchart LR",
        '    a0["a"]',
        '    a1["b"]',
        '    a0 -->|"navigate_to_b"| a1',
        '    a1 -.->|"navigate_to_triage"| first([first agent])',
    ]


def test_a_swarm_declared_over_http_runs_each_agent_with_its_own_model_and_memory(new_agent, client, http, model):
    first = new_agent()
    second = new_agent(
        name='Re"funds <b>', model="openai/gpt-4o", memory_blocks=[{"label": "policy", "value": "30 days"}]
    )
    path = f"/v1/agents/{first.id}/navigation"
    (added,) = http.post(path, json={"to": second.id, "execute_message": "SAY hello"}).json()
    assert client.agents.messages.create(first.id, input=f"CALL {added['name']}").messages[-1].content == "hello"
    assert model.requests[-1]["model"] == "gpt-4o"
    assert "30 days" in str(model.requests[-1])
    assert "Name: Ada" not in str(model.requests[-1])
    assert [a["id"] for a in http.get("/v1/swarm", params={"agent": first.id}).json()["agents"]] == [
        first.id,
        second.id,
    ]
    assert first.id in [a["id"] for a in http.get("/v1/swarm").json()["agents"]]

    state = f"/v1/conversations/{first.id}/navigation"
    assert http.get(state).json() == {"active_agent_id": second.id, "route": [second.id], "stack": [second.id]}
    assert [http.post(state, json={"kind": "back"}).json()["switched"] for _ in range(2)] == [True, False]
    client.agents.messages.create(first.id, input=f"CALL {added['name']}")
    client.agents.delete(second.id)
    assert http.get(state).json() == {"active_agent_id": first.id, "route": [], "stack": []}
    assert client.agents.messages.create(first.id, input="anyone?").messages[-1].content == "echo: anyone?"
    assert http.delete(f"{path}/{added['name']}").json() == []


@pytest.mark.parametrize(
    ("edge", "cause"),
    [
        ({"to": "nobody-at-all", "emit_message": "x"}, "nobody-at-all"),
        ({"to": "SELF"}, "execute_message or emit_message"),
        ({"emit_message": "x"}, "needs `to`"),
        ({"to": "SELF", "emit_message": "x", "name": "to_me\n"}, "name"),
        ({"to": "SELF", "execute_mesage": "x"}, "execute_mesage"),
        ({"to": "SELF", "emit_message": "x", "tool_output": "{last_message}"}, "not {last_message}"),
    ],
)
def test_a_wrong_navigation_is_refused_when_it_is_declared(new_agent, http, edge, cause):
    agent = new_agent()
    edge = edge | ({"to": agent.id} if edge.get("to") == "SELF" else {})
    for response in (
        http.post(f"/v1/agents/{agent.id}/navigation", json=edge),
        http.post("/v1/agents/", json={"model": MODEL, "profile": {"navigation": [edge]}}),
    ):
        assert (response.status_code, cause in response.json()["detail"]) == (422, True)
    assert http.get(f"/v1/agents/{agent.id}/navigation").json() == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('to = "zed"\nemit_message = "x"', r"line 10: .*'zed'"),
        ('to = "b"', "line 9: .*execute_message or emit_message"),
    ],
)
async def test_a_wrong_navigation_in_the_config_names_its_line(open_embedded, table, cause):
    with pytest.raises(ConfigError, match=cause):
        await open_embedded(f"{ABC}[[agents.a.navigation]]\n{table}\n")


def test_a_handoff_is_not_lost_to_another_whose_tool_would_have_the_same_name(new_agent, http):
    first, refunds, repairs = (new_agent(name=name) for name in ("前台", "退款", "维修"))
    path = f"/v1/agents/{first.id}/navigation"
    answers = [http.post(path, json={"to": to.id, "execute_message": ""}) for to in (refunds, refunds, repairs)]
    assert [answer.status_code for answer in answers] == [200, 200, 422] and "`name`" in answers[2].text
    http.post(path, json={"to": repairs.id, "execute_message": "", "name": "to_repairs"})
    assert [edge["to"] for edge in http.get(path).json()] == [refunds.id, repairs.id]


def test_an_approved_call_never_runs_as_another_agent(new_agent, client, http):
    asking = [{"type": "requires_approval", "tool_name": "memory_insert"}]
    first, second = new_agent(tool_rules=asking), new_agent(tool_rules=asking)
    http.post(f"/v1/conversations/{first.id}/navigation", json={"to": second.id})
    script = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees"}'
    call = client.agents.messages.create(first.id, input=script).messages[-1].tool_call
    client.agents.delete(second.id)
    answer = {"type": "approval", "approvals": [{"tool_call_id": call.tool_call_id, "approve": True}]}
    assert "did not run" in client.agents.messages.create(first.id, messages=[answer]).messages[0].tool_return
    assert client.agents.blocks.retrieve("human", agent_id=first.id).value == "Name: Ada."


def test_an_import_checks_its_handoffs(new_agent, client, http):
    first, second = new_agent(), new_agent()
    http.post(f"/v1/agents/{first.id}/navigation", json={"to": second.id, "name": "onward", "execute_message": ""})
    file = client.agents.export_file(first.id)
    assert client.agents.import_file(file=file.encode()).warnings == []
    client.agents.delete(second.id)
    (warning,) = client.agents.import_file(file=file.encode()).warnings
    assert "onward" in warning and second.id in warning
    refused = http.post("/v1/agents/import", files={"file": file.replace('"execute_message"', '"run_message"')})
    assert refused.status_code == 422 and "run_message" in refused.text
