"""Real replies fit their schemas. tests/compat/test_every_operation.py checks those of the SDK's calls too."""

import httpx
import pytest

from tests.keys.walking import Things, operations
from tests.support.schemas import ReplyChecker
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, model_server):
    with Server(tmp_path_factory.mktemp("home"), model_server.url, env={"SCRUBJAY_API_KEY": "admin-key"}) as server:
        yield server


@pytest.fixture
def checker(keyed):
    checker = ReplyChecker(keyed)
    keyed.http.event_hooks = {"response": [checker]}
    yield checker
    keyed.http.event_hooks = {}
    assert not checker.faults, "\n".join(dict.fromkeys(checker.faults))


def test_a_walk_of_every_route(keyed, checker):
    walked, things, admin = operations(keyed), Things(keyed, "walk", "wren"), keyed.http
    key = admin.post("/v1/keys/", json={"name": "walk", "project": "walk"}).json()["key"]
    with httpx.Client(
        base_url=keyed.url, headers={"authorization": f"Bearer {key}"}, timeout=60, trust_env=False, verify=False
    ) as http:
        http.event_hooks = admin.event_hooks
        things.fill(http, walked)
        wait_for(lambda: not http.get("/v1/runs/active").json())
        things.read()
        for operation in sorted(walked, key=lambda each: (each.method == "DELETE", -len(each.path))):
            if operation.method != "POST":
                refused = operation.send(http, things).status_code == 403
                if refused and operation.method == "GET":
                    operation.send(admin, things)
    assert len(checker.succeeded) > len(walked) * 0.6


def test_audience_is_listed_where_it_is_taken(keyed):
    things = Things(keyed, "default", "wren")
    for operation in operations(keyed):
        if "user_id" in operation.query:
            path = operation.path.format(**{name: things.in_path(name) for name in operation.path_names})
            response = keyed.http.request(operation.method, path, params={"audience": "nobody"})
            assert ("audience must be" in response.text) == ("audience" in operation.query), operation


@pytest.mark.parametrize("script", [REMEMBER, "CALL ask {}", "FAIL 400"])
def test_a_turn_in_each_protocol(keyed, checker, script):
    http, said = keyed.http, {"role": "user", "content": script}
    agent = http.post("/v1/agents/", json={"model": MODEL, "memory_blocks": [{"label": "human", "value": ""}]}).json()
    own, ask = f"/v1/agents/{agent['id']}", {"name": "ask", "description": "Asks.", "parameters": {"type": "object"}}
    for stream in (False, True):
        common = {"model": agent["id"], "stream": stream}
        tools = [{"type": "function", "function": ask}]
        usage = {"stream_options": {"include_usage": True}} if stream else {}
        http.post("/openai/v1/chat/completions", json={**common, **usage, "messages": [said], "tools": tools})
        http.post("/openai/v1/responses", json={**common, "input": script, "tools": [{"type": "function", **ask}]})
    for run in http.get("/v1/runs/", params={"agent_id": agent["id"], "limit": 1}).json():
        for method, end in (("GET", ""), ("GET", "/input_items"), ("POST", "/cancel"), ("DELETE", "")):
            http.request(method, f"/openai/v1/responses/{run['id']}{end}")
    parts = [{"type": "text", "text": script}]
    http.post(f"{own}/ai-sdk", json={"id": "a", "messages": [{"id": "1", "role": "user", "parts": parts}]})
    http.get(f"{own}/ai-sdk/a")
    for messages in ([{"id": "1", **said}], []):
        http.post(f"{own}/ag-ui", json={"threadId": "b", "runId": "c", "messages": messages, "tools": [ask]})
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    http.post("/mcp", params={"agent": agent["id"]}, json=listing, headers={"accept": "application/json"})
    http.post(f"{own}/messages/stream", json={"input": script, "stream_tokens": True, "client_tools": [ask]})
    for path in (own, f"{own}/messages", "/v1/approvals", "/v1/steps/", "/v1/usage?group_by=agent,key,day"):
        http.get(path).raise_for_status()
    http.post(f"{own}/messages", json={"input": script})
    assert checker.succeeded >= {
        "create_response",
        "create_openai_chat_completion",
        "send_ui_messages",
        "run_ag_ui",
        "serve_mcp",
        "stream_message",
    }


@pytest.mark.parametrize("change", [{"version": 1}, {"colour": "blue"}, {"status": "well"}])
def test_a_reply_that_differs_is_noticed(keyed, change):
    checker, real = ReplyChecker(keyed), keyed.http.get("/v1/health/")
    checker(httpx.Response(200, json=real.json() | change, request=real.request))
    assert len(checker.faults) == 1
