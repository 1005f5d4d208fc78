import pytest

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL

COMMON = {"temperature": 0.25, "max_output_tokens": 99, "parallel_tool_calls": False}
JSON = {"response_format": {"type": "json_object"}}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}}
OPENAI = {"reasoning": {"reasoning_effort": "high"}, "strict": True, **JSON}
CLAUDE = {"thinking": {"type": "enabled", "budget_tokens": 2048}, "effort": "max", "verbosity": "low", "strict": False}
GOOGLE = {"thinking_config": {"include_thoughts": False, "thinking_budget": 512}, "response_schema": SCHEMA}
SHAPES = {
    **dict.fromkeys(["openai", "sglang"], OPENAI),
    **dict.fromkeys(["anthropic", "moonshot_coding"], CLAUDE | JSON),
    **dict.fromkeys(["google_ai", "google_vertex"], GOOGLE),
    **dict.fromkeys(["azure", "xai", "groq", "deepseek", "together", "bedrock", "openrouter"], JSON),
    "moonshot": {"strict": True, **JSON},
    "zai": {"thinking": {"type": "enabled", "clear_thinking": False}, **JSON},
    "chatgpt_oauth": {"reasoning": {"reasoning_effort": "none"}},
    "baseten": {},
}


def create(http, **body):
    response = http.post("/v1/agents", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_every_providers_shape_comes_back_as_it_was_sent(http):
    for provider, own in SHAPES.items():
        settings = {"provider_type": provider, **COMMON, **own}
        agent = create(http, model=MODEL, model_settings=settings, compaction_settings={"model_settings": settings})
        assert agent["model_settings"] == agent["compaction_settings"]["model_settings"] == settings
        body = {"model_settings": settings}
        assert http.post(f"/v1/conversations?agent_id={agent['id']}", json=body).json()["model_settings"] == settings


def test_settings_reach_the_model_and_an_update_keeps_the_others(client, model, new_agent, say):
    agent = new_agent(model_settings={"temperature": 0.25}, max_tokens=99, response_format=SCHEMA)
    client.agents.update(agent.id, model_settings={"provider_type": "openai", "temperature": 0.5})
    say(agent.id, "Hello.")
    request = model.requests[-1]
    assert (request["temperature"], request["max_tokens"]) == (0.5, 99)
    assert request["response_format"]["json_schema"]["name"] == "answer"


def test_sending_back_the_shown_settings_asks_for_no_reasoning(http, model, say):
    for handle, shown in ((MODEL, "minimal"), ("openai/down", None)):
        agent = create(http, model=handle)
        assert agent["model_settings"]["reasoning"] == {"reasoning_effort": shown}
    agent = create(http, model=MODEL)
    http.patch(f"/v1/agents/{agent['id']}", json={"model_settings": agent["model_settings"]})
    say(agent["id"], "Hello.")
    assert "reasoning_effort" not in model.requests[-1]


def test_a_new_model_brings_its_own_window(client, new_agent):
    agent = new_agent(context_window_limit=9000)
    assert client.agents.update(agent.id, model=MODEL).llm_config.context_window == 9000
    assert client.agents.update(agent.id, model="openai/gpt-4o").llm_config.context_window == 128_000


@pytest.mark.parametrize(("fields", "budget"), [({"reasoning": True}, 1024), ({"max_reasoning_tokens": 3000}, 3000)])
def test_the_older_reasoning_switches(client, new_agent, fields, budget):
    agent = new_agent(**fields)
    assert (agent.llm_config.enable_reasoner, agent.llm_config.max_reasoning_tokens) == (True, budget)
    assert client.agents.update(agent.id, reasoning=False).llm_config.enable_reasoner is False


def test_an_older_config_at_a_providers_address_becomes_its_handle(http, model):
    chat = {
        "model": "gpt-4o",
        "model_endpoint_type": "openai",
        "model_endpoint": model.url + "/",
        "context_window": 9000,
    }
    embedding = {
        "embedding_model": "text-embedding-3-small",
        "embedding_endpoint": model.url,
        "embedding_chunk_size": 50,
    }
    agent = create(http, llm_config=chat | {"temperature": 0.1}, embedding_config=embedding)
    assert (agent["model"], agent["embedding"]) == ("openai/gpt-4o", "openai/text-embedding-3-small")
    assert (agent["llm_config"]["context_window"], agent["model_settings"]["temperature"]) == (9000, 0.1)
    assert agent["embedding_config"]["embedding_chunk_size"] == 50
    configs = {name: agent[name] for name in ("llm_config", "embedding_config")}
    assert configs.items() <= create(http, **configs).items()


def test_an_older_config_at_another_address_is_a_custom_model(http, say):
    with ScriptedModel() as other:
        agent = create(http, llm_config={"model": "qwen3", "model_endpoint": other.url, "context_window": 9000})
        assert (agent["model"], agent["llm_config"]["model_endpoint"]) == ("custom/qwen3", other.url)
        again = http.patch(f"/v1/agents/{agent['id']}", json={"llm_config": agent["llm_config"]}).json()
        assert again["llm_config"] == agent["llm_config"]
        say(agent["id"], "Hello.")
        assert [request["model"] for request in other.requests] == ["qwen3"]


def test_only_an_admin_names_a_private_endpoint_or_reads_a_secret(start_server, model):
    http = start_server(env={"SCRUBJAY_API_KEY": "the admin's key"}).http
    member = {"authorization": "Bearer " + http.post("/v1/keys", json={"name": "member"}).json()["key"]}
    for url, cause in ((model.url, "https"), (model.url.replace("http:", "https:"), "127.0.0.1")):
        body = {"llm_config": {"model": "qwen3", "model_endpoint": url + "/other"}}
        refused = http.post("/v1/agents", json=body, headers=member)
        assert (refused.status_code, cause in refused.text) == (403, True), refused.text
        assert http.post("/v1/agents", json=body).json()["model"] == "custom/qwen3"
    secret = http.post("/v1/agents", json=body | {"secrets": {"TOKEN": "hunter2"}}).json()
    assert http.get(f"/v1/agents/{secret['id']}", headers=member).json()["secrets"][0]["value"] == "********"


def test_compaction_settings_change_field_by_field(client, new_agent):
    agent = new_agent(compaction_settings={"mode": "all", "prompt": "Be short."})
    changed = client.agents.update(agent.id, compaction_settings={"clip_chars": None}).compaction_settings
    assert (changed.mode, changed.prompt, changed.clip_chars) == ("all", "Be short.", None)
