import json

import pytest
from letta_client import NotFoundError

from tests.support.server import MODEL
from tests.support.waiting import wait_for

EDITING = ["memory_insert", "memory_replace"]


def names(items):
    return [item.name for item in items]


def test_a_new_agent_has_lettas_defaults(client):
    agent = client.agents.create(model=MODEL)
    assert (agent.agent_type, agent.timezone, agent.blocks, agent.tool_rules) == ("letta_v1_agent", "UTC", [], [])
    assert agent.name and agent.system
    assert names(agent.tools) == ["conversation_search", *EDITING]
    assert (agent.model, agent.llm_config.context_window) == (MODEL, 128_000)
    (first,) = client.agents.messages.list(agent.id).items
    assert (first.message_type, [first.id]) == ("system_message", agent.message_ids)


@pytest.mark.parametrize(
    ("fields", "tools", "rules"),
    [
        ({"agent_type": "react_agent"}, [], {}),
        ({"include_base_tools": False, "tools": ["memory_rethink"]}, ["memory_rethink"], {}),
        (
            {"agent_type": "memgpt_v2_agent"},
            ["conversation_search", *EDITING, "send_message"],
            {"send_message": "exit_loop", **dict.fromkeys(["conversation_search", *EDITING], "continue_loop")},
        ),
        (
            {"agent_type": "memgpt_v2_agent", "include_base_tool_rules": False},
            ["conversation_search", *EDITING, "send_message"],
            {},
        ),
        (
            {"tool_rules": [{"type": "exit_loop", "tool_name": "memory_insert"}] * 2},
            ["conversation_search", *EDITING],
            {"memory_insert": "exit_loop", "memory_replace": "continue_loop", "conversation_search": "continue_loop"},
        ),
    ],
)
def test_base_tools_and_rules(new_agent, fields, tools, rules):
    agent = new_agent(**fields)
    assert names(agent.tools) == tools
    assert sorted((rule.tool_name, rule.type) for rule in agent.tool_rules) == sorted(rules.items())


def test_every_kind_of_rule_comes_back_as_it_was_sent(http):
    rules = [
        {"type": "run_first", "args": {"n": 1}},
        {"type": "exit_loop", "prompt_template": "Stop here."},
        {"type": "continue_loop"},
        {"type": "constrain_child_tools", "children": ["b"], "child_arg_nodes": [{"name": "b", "args": {"n": 2}}]},
        {"type": "parent_last_tool", "children": ["b"]},
        {
            "type": "conditional",
            "child_output_mapping": {"1": "b"},
            "default_child": "c",
            "require_output_mapping": True,
        },
        {"type": "max_count_per_step", "max_count_limit": 0},
        {"type": "required_before_exit"},
        {"type": "requires_approval"},
    ]
    rules = [{"tool_name": "a", "prompt_template": None} | rule for rule in rules]
    body = {"model": MODEL, "tool_rules": rules, "include_base_tools": False, "no_such_field": 1}
    assert http.post("/v1/agents", json=body).json()["tool_rules"] == rules


def test_an_update_changes_what_it_names_and_no_more(client, new_agent, mark):
    agent = new_agent(description="Kept.", tags=["old"], metadata={"a": 1})
    block = client.blocks.create(label="notes", value="")
    tool = next(tool for tool in agent.tools if tool.name == "memory_insert")
    changed = client.agents.update(
        agent.id,
        name=mark,
        description=None,
        tags=[mark],
        timezone="Europe/Oslo",
        block_ids=[block.id],
        tool_ids=[tool.id],
    )
    assert (changed.name, changed.description, changed.metadata) == (mark, "Kept.", {"a": 1})
    assert (changed.tags, changed.timezone, names(changed.tools)) == ([mark], "Europe/Oslo", ["memory_insert"])
    assert [held.id for held in changed.blocks] == [block.id]
    assert changed.updated_at > agent.updated_at
    assert names(client.agents.list(tags=[mark])) == [mark]


def test_the_sdk_gets_only_what_it_includes(client, http, new_agent):
    id = new_agent(tags=["t"]).id
    bare = client.agents.retrieve(id)
    assert (bare.blocks, bare.tools, bare.tags) == ([], [], [])
    some = client.agents.retrieve(id, include=["agent.tags"], include_relationships=["memory"])
    assert (len(some.blocks), len(some.memory.blocks), some.tools, some.tags) == (1, 1, [], ["t"])
    whole = http.get(f"/v1/agents/{id}").json()
    assert whole["blocks"] and whole["tools"] and whole["tags"]


def test_an_admin_reads_secrets_and_a_mask_sent_back_keeps_one(client, http, new_agent, mark):
    source = f'def {mark}():\n    """Reads."""\n    import os\n    return os.environ["TOKEN"] + os.environ["MORE"]\n'
    agent = new_agent(secrets={"TOKEN": "hunter2"}, tool_ids=[client.tools.create(source_code=source).id])
    assert [(secret.key, secret.value) for secret in agent.secrets] == [("TOKEN", "hunter2")]
    client.agents.update(agent.id, secrets={"TOKEN": "********", "MORE": "!"})
    assert client.agents.tools.run(mark, agent_id=agent.id).func_return == "[secret]!"
    assert client.agents.retrieve(agent.id, include=["agent.secrets"]).secrets[0].value == "hunter2"


def test_filters(client, http, new_agent, say, mark):
    a = new_agent(name=f"{mark} 100%", tags=[mark, f"{mark}x"], template_id=mark)
    b = new_agent(name=f"{mark} 1000", tags=[mark], base_template_id=mark, project_id=mark)
    hidden = new_agent(name=f"{mark} hidden", tags=[mark], hidden=True)
    say(a.id, "Hello.")

    def found(**filters):
        return [agent["id"] for agent in http.get("/v1/agents", params=filters).json()]

    assert found(tags=[mark, f"{mark}x"]) == [b.id, a.id]
    assert found(tags=[mark], ascending=True) == [a.id, b.id]
    assert found(tags=[mark], show_hidden_agents=True) == [hidden.id, b.id, a.id]
    assert found(tags=[mark, f"{mark}x"], match_all_tags=True) == [a.id]
    assert found(query_text=f"{mark.upper()} 100%") == found(name=a.name) == found(template_id=mark) == [a.id]
    assert found(base_template_id=mark) == found(project_id=mark) == [b.id]
    assert found(tags=[mark], last_stop_reason="end_turn") == [a.id]
    assert found(tags=[mark], created_by_id=a.created_by_id) == [b.id, a.id]
    assert found(tags=[mark], created_by_id="another") == found(tags=[mark], identifier_keys=["nobody"]) == []
    assert found(tags=[mark], order_by="last_run_completion") == [a.id, b.id]
    assert found(query_text=mark, sort_by="last_run_completion") == [a.id, b.id]
    assert found(query_text=mark, order_by="last_run_completion", after=a.id) == [b.id]
    client.agents.update(a.id, description="Newer.")
    assert found(tags=[mark], order_by="updated_at") == [a.id, b.id]
    assert http.get("/v1/agents/count", params={"tags": mark}).json() == 2


def test_the_last_run_is_shown_and_can_be_overridden(client, new_agent, say):
    agent = new_agent()
    assert agent.last_run_completion is None
    say(agent.id, "Hello.")
    after = client.agents.retrieve(agent.id)
    assert after.last_stop_reason == "end_turn" and after.last_run_completion > agent.created_at
    changed = client.agents.update(agent.id, last_stop_reason="error", last_run_duration_ms=7)
    assert (changed.last_stop_reason, changed.last_run_duration_ms) == ("error", 7)
    assert changed.last_run_completion == after.last_run_completion


def test_first_messages_reach_the_model_and_message_ids_can_drop_them(client, http, model, new_agent, say):
    first = [{"role": "user", "content": "One."}, {"role": "assistant", "content": "Two."}]
    agent = new_agent(initial_message_sequence=first)
    say(agent.id, 'CALL memory_insert {"label": "human", "new_string": "Bees."}')
    assert [message["content"] for message in model.requests[0]["messages"][1:3]] == ["One.", "Two."]
    system, one, two, asked, call, result, answer = client.agents.retrieve(agent.id).message_ids
    for ids in ([system, asked, call], [system, "message-unknown"]):
        assert http.patch(f"/v1/agents/{agent.id}", json={"message_ids": ids}).status_code == 400
    kept = [system, asked, call, result, answer]
    assert client.agents.update(agent.id, message_ids=kept).message_ids == kept
    say(agent.id, "Again.")
    assert "One." not in str(model.requests[-1])
    assert {one, two} < {message.id for message in client.agents.messages.list(agent.id)}


def test_deleting_stops_its_runs_and_removes_its_messages_but_not_its_blocks(client, http, model, new_agent):
    agent = new_agent()
    conversation = client.conversations.create(agent_id=agent.id)
    runs = [client.agents.messages.create_async(agent.id, input="WAIT never") for _ in range(2)]
    wait_for(lambda: model.requests)
    message_ids = [message.id for message in client.agents.messages.list(agent.id)]
    client.agents.delete(agent.id)
    gone = [f"agents/{agent.id}", f"conversations/{conversation.id}", *(f"runs/{run.id}" for run in runs)]
    gone += [f"messages/{id}" for id in [*message_ids, *conversation.in_context_message_ids]]
    assert {http.get(f"/v1/{path}").status_code for path in gone} == {404}
    assert client.blocks.retrieve(agent.blocks[0].id).label == "human"
    assert len(model.requests) == 1
    with pytest.raises(NotFoundError):
        client.agents.delete(agent.id)


def test_a_long_history_is_deleted_whole(client, http, new_agent):
    agent = new_agent(initial_message_sequence=[{"role": "user", "content": "Hi."}] * 2100)
    forks = [http.post(f"/v1/conversations/{agent.id}/fork").json()["id"]]
    forks += [http.post("/v1/conversations", params={"agent_id": agent.id}).json()["id"] for _ in range(22)]
    client.agents.delete(agent.id)
    paths = [f"/v1/messages/{id}" for id in agent.message_ids[::100]] + [f"/v1/conversations/{id}" for id in forks]
    assert {http.get(path).status_code for path in paths} == {404}


def test_the_listed_system_message_follows_the_blocks(client, new_agent):
    agent = new_agent(system="Be brief. {CORE_MEMORY} The end.")
    client.agents.blocks.update("human", agent_id=agent.id, value="Keeps bees.")
    text = json.loads(client.agents.recompile(agent.id))
    assert text.startswith("Be brief.") and text.endswith("The end.") and "Keeps bees." in text
    assert client.messages.retrieve(agent.message_ids[0])[0].content == text


def test_the_config_gives_the_model_and_a_profile_takes_effect(start_server, model):
    client = start_server(config='[defaults]\nmodel = "openai/gpt-4o"\n').client
    profile = {"tools": {"deny": ["memory_insert"]}}
    agent = client.agents.create(extra_body={"profile": profile})
    assert (agent.model, agent.profile) == ("openai/gpt-4o", profile)
    client.agents.messages.create(agent.id, input="Hello.")
    (request,) = model.requests
    assert request["model"] == "gpt-4o"
    assert [tool["function"]["name"] for tool in request["tools"]] == ["conversation_search", "memory_replace"]


def test_rules_follow_a_renamed_tool(client, new_agent):
    source = 'def {}():\n    """Does it."""\n'
    tool = client.tools.create(source_code=source.format("before_renaming"))

    def rules(name):
        nodes, mapping = [{"name": name, "args": {}}], {"yes": name}
        return [
            {"type": "constrain_child_tools", "tool_name": "a", "children": [name], "child_arg_nodes": nodes},
            {"type": "conditional", "tool_name": name, "child_output_mapping": mapping, "default_child": name},
        ]

    agent = new_agent(tool_ids=[tool.id], tool_rules=rules("before_renaming"))
    client.tools.update(tool.id, source_code=source.format("after_renaming"))
    wanted = new_agent(tool_rules=rules("after_renaming")).tool_rules
    assert {rule.to_json() for rule in client.agents.retrieve(agent.id).tool_rules} == {r.to_json() for r in wanted}


def test_the_range_of_a_date_is_judged_in_utc(http, new_agent):
    path = f"/v1/agents/{new_agent().id}"
    assert http.patch(path, json={"last_run_completion": "1970-01-01T00:00:00+01:00"}).status_code == 422
    taken = http.patch(path, json={"last_run_completion": "1969-12-31T23:30:00-01:00"}).json()
    assert taken["last_run_completion"] == "1970-01-01T00:30:00Z"
