"""Replies fit the SDK's types, and bad input is refused by name."""

import itertools
import json

import pytest
from letta_client import types
from letta_client.types.agents import Message, Run
from letta_client.types.runs import UsageRetrieveResponse
from letta_client.types.steps import MetricRetrieveResponse
from pydantic import TypeAdapter

from scrubjay.letta.agent_input import AgentCreate, AgentUpdate
from scrubjay.letta.blocks import BlockUpdate
from scrubjay.letta.conversations import ConversationCreate, ConversationFields
from tests.support.server import MODEL

HUMAN = {"label": "human", "value": "Ada."}
NOBODY = "agent-00000000-0000-4000-8000-000000000000"


def test_replies_validate_strictly(client, http, new_agent, say):
    agent = new_agent(
        embedding="openai/text-embedding-3-small",
        secrets={"KEY": "value"},
        tool_rules=[{"type": "requires_approval", "tool_name": "memory_replace"}],
        compaction_settings={"model_settings": {"provider_type": "anthropic"}},
    )
    client.conversations.create(agent_id=agent.id, model_settings={"provider_type": "google_ai"})
    reply = say(agent.id, 'CALL memory_insert {"label": "human", "new_string": "x"}\nCALL memory_replace {}')
    run, step = reply["messages"][0]["run_id"], reply["messages"][0]["step_id"]
    shapes = {
        f"agents/{agent.id}": types.AgentState,
        f"agents/{agent.id}/messages": list[Message],
        f"agents/{agent.id}/core-memory/blocks": list[types.BlockResponse],
        f"conversations?agent_id={agent.id}": list[types.Conversation],
        f"runs?agent_id={agent.id}": list[Run],
        f"runs/{run}/usage": UsageRetrieveResponse,
        f"runs/{run}/steps": list[types.Step],
        f"steps/{step}/metrics": MetricRetrieveResponse,
        f"steps/{step}/trace": types.ProviderTrace,
    }
    for path, shape in shapes.items():
        assert TypeAdapter(shape).validate_json(http.get(f"/v1/{path}").content, strict=True), path


BAD_AGENTS = [
    ({"model": None}, 400, "model"),
    ({"model": "nobody/gpt"}, 404, "nobody/gpt"),
    ({"model": "custom/qwen3"}, 400, "model_endpoint"),
    ({"model": None, "llm_config": {"model": "x", "model_endpoint": "file:///etc"}}, 400, "model_endpoint"),
    ({"embedding": "nobody/vectors"}, 404, "nobody/vectors"),
    ({"embedding_config": {"embedding_model": "x", "embedding_endpoint": "unset"}}, 400, "embedding_endpoint"),
    ({"name": "n" * 501}, 422, "name"),
    ({"agent_type": "oracle"}, 422, "agent_type"),
    ({"timezone": "../Mars"}, 400, "Mars"),
    ({"timezone": "Europe"}, 400, "Europe"),
    ({"context_window_limit": -1}, 422, "context_window_limit"),
    ({"max_tokens": 10**30}, 422, "max_tokens"),
    ({"tools": ["no_such_tool"]}, 400, "no_such_tool"),
    ({"tool_ids": ["tool-1"]}, 404, "tool-1"),
    ({"block_ids": ["block-1"]}, 404, "block-1"),
    ({"memory_blocks": [HUMAN, HUMAN]}, 409, "human"),
    ({"memory_blocks": [HUMAN | {"limit": -1}]}, 422, "limit"),
    ({"memory_blocks": [HUMAN | {"label": "two\nlines"}]}, 422, "label"),
    ({"tool_rules": [{"type": "conditional", "tool_name": "a", "child_output_mapping": {}}]}, 422, "mapping"),
    ({"tool_rules": [{"type": "max_count_per_step", "tool_name": "a"}]}, 422, "max_count_limit"),
    ({"model_settings": {"provider_type": "oracle"}}, 422, "oracle"),
    ({"model_settings": {"tool_call_parser": "qwen"}}, 400, "tool_call_parser"),
    ({"response_format": {"type": "json_schema"}}, 422, "json_schema"),
    ({"compaction_settings": {"sliding_window_percentage": 2}}, 422, "sliding_window_percentage"),
    ({"secrets": {"A=B": "x"}}, 422, "secret"),
    ({"profile": {"falbacks": []}}, 422, "falbacks"),
    ({"from_template": "support:1"}, 400, "from_template"),
    ({"initial_message_sequence": [{"approve": True, "approval_request_id": "x"}]}, 400, "approval"),
]


def test_a_bad_agent_is_refused_by_name_and_nothing_is_stored(http):
    def counts():
        return http.get("/v1/agents/count").json(), http.get("/v1/blocks/count").json()

    before = counts()
    for fields, status, cause in BAD_AGENTS:
        response = http.post("/v1/agents", json={"model": MODEL, "memory_blocks": [HUMAN], **fields})
        assert (response.status_code, cause in response.text) == (status, True), (fields, response.text)
    assert counts() == before


def test_a_refused_update_changes_nothing(http, new_agent):
    path = f"/v1/agents/{new_agent().id}"
    before = http.get(path).json()
    assert http.patch(path, json={"name": "new", "block_ids": [], "tool_ids": ["tool-1"]}).status_code == 404
    assert http.get(path).json() == before


def test_bad_queries_and_unknown_ids(http):
    refused = {
        422: [
            *("agents?limit=-1", "agents?order_by=name", "agents?include=agent.all", "conversations?order=up"),
            *("runs?statuses=asleep", "steps?start_date=soon", f"blocks?connected_to_agents_count_gt={10**30}"),
            *(f"{kind}/ada" for kind in ("agents", "blocks", "conversations", "messages", "steps", "tools")),
            "agents?" + "tags=a&" * 501,
            "blocks?value_search=" + "_" * 1001,
        ],
        404: [
            *(f"agents/{NOBODY}{tail}" for tail in ("", "/messages", "/core-memory/blocks", "/core-memory/blocks/x")),
            *(f"runs/x{tail}" for tail in ("", "/messages", "/usage", "/steps", "/metrics", "/trace")),
            *(f"steps/step-x{tail}" for tail in ("", "/messages", "/metrics", "/trace")),
            *("blocks/block-x", "blocks/block-x/agents", "messages/message-%00", "conversations/conv-x"),
            f"conversations/{NOBODY}/messages",
            *("agents?after=x", "messages?before=x"),
        ],
        400: ["conversations/default/messages"],
    }
    for status, paths in refused.items():
        assert {path: http.get(f"/v1/{path}").status_code for path in paths} == dict.fromkeys(paths, status)


@pytest.mark.parametrize(
    ("sent", "kept"), [("a\x00b", "ab"), ("a\ud83db", "a\ufffdb"), ("a\U0001f41db", "a\U0001f41db")]
)
def test_nul_and_half_an_emoji_are_harmless_anywhere(http, sent, kept):
    def post(path, body):
        return http.post(path, content=json.dumps(body), headers={"content-type": "application/json"}).json()

    block = {"label": sent, "value": sent, "description": sent, "tags": [sent], "metadata": {sent: [sent]}}
    fields = {"name": sent, "system": sent, "tags": [sent], "secrets": {sent: sent}, "memory_blocks": [block]}
    agent = post(
        "/v1/agents", {"model": MODEL, "initial_message_sequence": [{"role": "user", "content": sent}], **fields}
    )
    assert (agent["name"], agent["system"], agent["tags"]) == (kept, kept, [kept])
    assert (agent["blocks"][0]["value"], agent["blocks"][0]["metadata"]) == (kept, {kept: [kept]})
    assert http.get(f"/v1/agents/{agent['id']}/messages").json()[-1]["content"] == kept
    assert post(f"/v1/conversations?agent_id={agent['id']}", {"summary": sent})["summary"] == kept
    assert http.get("/v1/agents", params={"tags": kept + "\x00", "query_text": kept}).json()[0]["id"] == agent["id"]
    assert http.get("/v1/blocks?value_search=%ED%A0%BD%00&label=%FF").json() == []


ODD = [None, True, -1, 2**64, 0.5, "", "x" * 3000, "9999-12-31T23:59:59-14:00", [], [""], [{}], {}, {"": None}]


def test_no_value_in_any_field_breaks_the_server_or_what_it_stores(http, new_agent):
    agent = new_agent()
    conversation = f"/v1/conversations/{http.post(f'/v1/conversations?agent_id={agent.id}').json()['id']}"
    only_at_creation = set(AgentCreate.__struct_fields__) - set(AgentUpdate.__struct_fields__)
    for method, path, fields in [
        ("PATCH", f"/v1/blocks/{agent.blocks[0].id}", BlockUpdate.__struct_fields__),
        ("PATCH", f"/v1/agents/{agent.id}", AgentUpdate.__struct_fields__),
        ("POST", "/v1/agents", sorted(only_at_creation)),
        ("PATCH", conversation, ConversationFields.__struct_fields__),
        ("POST", f"/v1/conversations?agent_id={agent.id}", ConversationCreate.__struct_fields__[-2:]),
    ]:
        for field, value in itertools.product(fields, ODD):
            response = http.request(method, path, json={"model": MODEL, field: value})
            assert response.status_code < 500, (path, field, value)
    types.AgentState.model_validate_json(http.get(f"/v1/agents/{agent.id}").content, strict=True)
    types.Conversation.model_validate_json(http.get(conversation).content, strict=True)


def test_the_longest_filter_is_served(http, new_agent, mark):
    tags = [f"{mark[-4:]}{n}" for n in range(500)]
    id = new_agent(tags=tags).id
    for match_all in (True, False):
        assert http.get("/v1/agents", params={"tags": tags, "match_all_tags": match_all}).json()[0]["id"] == id
    assert http.get("/v1/steps", params={"tags": tags}).json() == []


@pytest.mark.parametrize("kind", ["agents", "tools"])
def test_a_list_and_its_count_take_the_same_filters(http, new_agent, kind):
    paths = http.get("/openapi.json").json()["paths"]
    listed, counted = (
        {each["name"]: each for each in paths[path]["get"]["parameters"]}
        for path in (f"/v1/{kind}/", f"/v1/{kind}/count")
    )
    assert "name" in counted and all(listed[name] == each for name, each in counted.items())
    assert listed["limit"]["schema"]["minimum"] == 0 and "query" not in listed
    name = new_agent(hidden=True).name if kind == "agents" else "memory_insert"
    switch, wanted = ("show_hidden_agents", [0, 1]) if kind == "agents" else ("exclude_letta_tools", [1, 0])
    queries = [{"name": name, switch: on} for on in (False, True)]
    assert [len(http.get(f"/v1/{kind}/", params=query).json()) for query in queries] == wanted
    assert [http.get(f"/v1/{kind}/count", params=query).json() for query in queries] == wanted
    assert f"query parameter {switch}" in http.get(f"/v1/{kind}/", params={switch: "maybe"}).json()["detail"]
