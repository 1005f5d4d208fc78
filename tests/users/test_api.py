"""Every route acts for the user that a request names, and a token reaches one audience."""

import json
import uuid
from contextlib import ExitStack

import httpx
import pytest

import scrubjay
from scrubjay.api.app import all_routes
from scrubjay.domain.errors import Malformed
from tests.support.server import environment, with_test_defaults

BLOCKS = [{"label": "human", "value": "The owner keeps bees."}, {"label": "persona", "value": "I am Jay."}]
RIGHTS = ["read_messages", "write_messages", "read_agent", "write_agent", "approve"]


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refused(response, status, cause):
    assert (response.status_code, cause in response.text) == (status, True), response.text


class Person:
    """Requests to one agent by one client. A path with no leading slash is under the agent's."""

    def __init__(self, http, agent_id, user_id):
        self.http, self.agent_id, self.user_id = http, agent_id, user_id

    def ask(self, method, path, body=None, **query):
        path = f"/v1{path}" if path.startswith("/") else f"/v1/agents/{self.agent_id}/{path}".rstrip("/")
        return self.http.request(method, path, json=body, params=query)

    def get(self, path, **query):
        return ok(self.ask("GET", path, **query))

    def say(self, text):
        return ok(self.ask("POST", "messages", {"input": text}))

    def run(self, text):
        return self.get("/runs/" + self.say(text)["usage"]["run_ids"][0])

    def block(self, label="human"):
        return self.get(f"core-memory/blocks/{label}")

    def write(self, value, label="human"):
        return self.ask("PATCH", f"core-memory/blocks/{label}", {"value": value})


@pytest.fixture
def person(server, http, new_agent):
    """Makes clients of one new agent: the operator, who may name a user in the header, or a token's holder."""
    agent, suffix = new_agent(memory_blocks=BLOCKS), uuid.uuid4().hex[:8]

    def make(name=None, token=False):
        user_id = name and f"{name}-{suffix}"
        headers = {"x-scrubjay-user": user_id.encode()} if name else {}
        if token:
            policy = [{"id": agent.id, "type": "agent", "access": RIGHTS}]
            body = {"hostname": "https://example.com", "policy": policy, "user_id": user_id}
            headers = {"authorization": "Bearer " + ok(http.post("/v1/client-side-access-tokens", json=body))["token"]}
        client = httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60, verify=False)
        return Person(cleanup.enter_context(client), agent.id, user_id)

    with ExitStack() as cleanup:
        yield make


def last_prompt(model):
    return json.dumps(model.requests[-1]["messages"])


def test_body_query_and_header_name_the_same_user(person, model):
    owner, zoe = person(), person("Zoë")
    zoe.say("one")
    ok(owner.ask("POST", "messages", {"input": "two", "user_id": zoe.user_id}))
    body = {"input": "three", "streaming": False}
    ok(owner.ask("POST", "/conversations/default/messages", body, agent_id=owner.agent_id, user_id=zoe.user_id))
    assert "echo: one" in last_prompt(model) and "echo: two" in last_prompt(model) and "bees" not in last_prompt(model)
    assert "three" in str(zoe.get("messages")) and "three" not in str(owner.get("messages"))
    assert "three" in str(zoe.get("/messages/")) and zoe.get("/messages/")[0] not in owner.get("/messages/")


@pytest.mark.parametrize(("user_id", "cause"), [("", "empty"), (" ", "empty"), ("x" * 201, "at most 200")])
def test_a_bad_user_id_never_falls_through_to_the_owner(person, user_id, cause):
    owner = person()
    refused(owner.ask("POST", "messages", {"input": "Hi", "user_id": user_id}), 422, cause)
    refused(owner.ask("PATCH", "core-memory/blocks/human", {"value": "x"}, user_id=user_id), 422, cause)
    header = {"x-scrubjay-user": user_id.strip()}
    refused(owner.http.get(f"/v1/agents/{owner.agent_id}/messages", headers=header), 422, cause)
    assert "bees" in owner.block()["value"]


def test_unreadable_and_conflicting_users_are_refused(person):
    owner, ada, bo = person(), person("ada"), person("bo")
    refused(owner.ask("POST", "messages", {"input": "Hi", "user_id": 7}), 422, "must be a string")
    refused(owner.http.get("/v1/runs/", headers={"x-scrubjay-user": b"\xff"}), 422, "UTF-8")
    refused(owner.http.get("/v1/runs/?user_id=%ff"), 422, "UTF-8")
    refused(owner.ask("POST", "messages", {"input": "Hi", "user_id": "a\0b"}), 422, "NUL")
    refused(ada.ask("POST", "messages", {"input": "Hi", "user_id": "bo"}), 400, "two users")
    refused(owner.ask("DELETE", "", {"user_id": "ada"}), 400, "doesn't act for one user")
    hers = ok(ada.ask("POST", "/conversations/", {}, agent_id=ada.agent_id))
    assert hers["user_id"] == ada.user_id
    refused(bo.ask("POST", f"/conversations/{hers['id']}/messages", {"input": "Hi"}), 404, bo.user_id)


def test_a_route_that_acts_for_no_user_refuses_one(person):
    ada = person("ada")
    for route in all_routes():
        if not route.users and not route.public:
            path = route.path.replace(":path}", "}").format_map(dict.fromkeys(route.path_names, ada.agent_id))
            refused(ada.http.request(route.method, path), 400, "doesn't act for one user")
    upload = person().http.post("/v1/agents/import", files={"file": b"{}"}, data={"user_id": "ada"})
    refused(upload, 400, "user_id")
    archive = ok(person().ask("POST", "/archives/", {"name": "notes"}))
    batch = {"passages": [{"text": "Private.", "user_id": "ada"}]}
    refused(person().ask("POST", f"/archives/{archive['id']}/passages/batch", batch), 400, "user_id")


def test_reading_for_a_new_user_is_empty_and_stores_nothing(person):
    new = person("new")
    default = {"agent_id": new.agent_id}
    assert new.get("messages") == new.get("/conversations/default/messages", **default) == []
    assert new.get("archival-memory") == new.get("/runs/", conversation_id="default", **default) == []
    assert new.get("/conversations/default", **default)["user_id"] == new.user_id
    assert new.get("/conversations/default/navigation", **default)["active_agent_id"] == new.agent_id
    assert new.get("run-context")["audience"] == f"user:{new.user_id}"
    shown = [new.get("context"), new.get(""), new.get("core-memory"), ok(new.ask("POST", "recompile"))]
    assert all("I am Jay." in str(each) and "bees" not in str(each) for each in shown)
    assert ok(new.ask("POST", "/messages/search", {"query": "bees", **default})) == []
    ok(new.ask("PATCH", "reset-messages", {}))
    refused(new.ask("POST", "summarize", {}), 400, "not enough messages")
    refused(new.ask("POST", "messages/cancel", {}), 409, "No active runs")
    refused(new.ask("POST", "/conversations/default/cancel", **default), 409, "No active runs")
    assert new.get("/conversations/") == new.get("/blocks/") == []


def test_default_is_the_users_own_for_reset_fork_tools_and_batches(person, model):
    owner, ada = person(), person("ada")
    owner.say("mine")
    assert ok(ada.ask("POST", "/conversations/default/fork", agent_id=ada.agent_id))["user_id"] == ada.user_id
    ada.say("hers")
    ok(ada.ask("PATCH", "reset-messages", {}))
    assert "mine" in str(owner.get("context")["messages"]) and ada.get("context")["messages"] == []

    bo = person("bo")
    ok(bo.ask("POST", "tools/memory_insert/run", {"args": {"label": "human", "new_string": "Bo rows."}}))
    assert bo.block()["value"] == "Bo rows." and "Bo" not in owner.block()["value"]

    sends = [{"agent_id": bo.agent_id, "input": "Batched", "otid": "same", "user_id": p.user_id} for p in (ada, bo)]
    run_ids = ok(owner.ask("POST", "/messages/batches", {"requests": sends}))["run_ids"]
    assert [owner.get(f"/runs/{id}")["user_id"] for id in run_ids] == [ada.user_id, bo.user_id]


def test_a_resend_never_joins_another_users_run(person, model):
    ada, bo = person("ada"), person("bo")
    path, body = f"/v1/agents/{ada.agent_id}/messages", {"input": "Hi"}
    for headers in ({"idempotency-key": "k"}, {"x-stainless-retry-count": "1"}):
        first, second = (ok(each.http.post(path, json=body, headers=headers))["usage"]["run_ids"] for each in (ada, bo))
        assert first != second


def test_lists_show_the_user_and_filter_by_it(person):
    owner, ada, bo = person(), person("ada"), person("bo")
    ok(owner.ask("POST", "/conversations/", {}, agent_id=owner.agent_id))
    ask = {"input": "CALL ask {}", "client_tools": [{"name": "ask"}]}
    for each in (owner, ada, bo):
        ok(each.ask("POST", "messages", ask))
    for path in ("/conversations/", "/runs/", "/steps/", "/approvals"):
        users = [each["user_id"] for each in owner.get(path, agent_id=owner.agent_id)]
        assert users == [bo.user_id, ada.user_id, None]
        assert [each["user_id"] for each in ada.get(path)] == [ada.user_id]
        assert [each["user_id"] for each in ada.get(path, agent_id=ada.agent_id)] == [ada.user_id]
    assert [each["user_id"] for each in owner.get("/conversations/", agent_id=ada.agent_id, owner_only=True)] == [None]


def test_block_routes_read_and_edit_the_users_value(person, model):
    owner, ada, bo = person(), person("ada"), person("bo")
    source = owner.block()
    assert (source["scope"], owner.block("persona")["scope"], ada.block()["value"]) == ("user", "agent", "")
    hers = ok(ada.write("Ada sails."))
    ok(ada.ask("PATCH", f"/blocks/{source['id']}", {"value": "Ada rows."}))
    assert [each["value"] for each in ada.get(f"/blocks/{source['id']}/versions")] == ["Ada rows.", "Ada sails."]
    assert ok(ada.ask("POST", f"/blocks/{hers['id']}/versions/1/restore"))["value"] == "Ada sails."
    assert [each["value"] for each in ada.get("core-memory/blocks", order="asc")] == ["Ada sails.", "I am Jay."]
    assert [each["id"] for each in ada.get("/blocks/")] == [hers["id"]]
    assert owner.block() == source and bo.block()["value"] == ""
    assert owner.get("/blocks/", show_hidden_blocks=True, value_search="Ada sails") == []
    ada.say("Hi")
    assert "Ada sails." in last_prompt(model)

    refused(bo.ask("GET", f"/blocks/{hers['id']}"), 404, bo.user_id)
    refused(ada.write("I am Ada's.", "persona"), 403, "all users share it")
    refused(ada.ask("PATCH", "core-memory/blocks/human", {"limit": 5}), 400, "limit")
    refused(owner.ask("PATCH", f"core-memory/blocks/attach/{hers['id']}"), 400, "one scope")


def test_changing_a_blocks_scope_reaches_running_conversations(person, model):
    owner, ada = person(), person("ada")
    made = {"command": "create", "path": "/memories/hours", "description": "When", "file_text": "Open at nine."}
    (tool,) = owner.get("/tools/", name="memory")
    ok(owner.ask("PATCH", f"tools/attach/{tool['id']}"))
    assert ok(owner.ask("POST", "tools/memory/run", {"args": made}))["status"] == "success"
    refused(ada.ask("GET", "core-memory/blocks/hours"), 404, "hours")
    ada.say("Hi")
    for scope in ("agent", "user"):
        ok(owner.ask("PATCH", "core-memory/blocks/hours", {"scope": scope}))
        ada.say("Hi")
        assert ("Open at nine." in last_prompt(model)) == (scope == "agent")
    assert ada.block("hours")["value"] == ""


def test_passages_and_searches_are_the_users(person):
    owner, ada, bo, page = person(), person("ada"), person("bo"), person(token=True)
    saved = {owner: "Kites ship free.", ada: "Ada has red kites.", page: "The owner's kites are blue."}
    known, hers, private = (ok(each.ask("POST", "archival-memory", {"text": t}))[0]["id"] for each, t in saved.items())
    for each, ids in ((owner, {known, private}), (ada, {known, hers}), (bo, {known})):
        assert {passage["id"] for passage in each.get("archival-memory")} == ids
        assert {hit["id"] for hit in each.get("archival-memory/search", query="kites")["results"]} == ids
        hits = ok(each.ask("POST", "/passages/search", {"query": "kites", "agent_id": each.agent_id}))
        assert {hit["passage"]["id"] for hit in hits} == ids
    for id in (hers, private):
        refused(bo.ask("DELETE", f"archival-memory/{id}"), 404, id)
        refused(bo.ask("GET", "archival-memory", after=id), 404, id)
    refused(bo.ask("DELETE", f"archival-memory/{known}"), 403, "knowledge base")
    refused(bo.ask("POST", "/forget", {"id": known}), 404, known)

    ada.say("My zebra is ill.")
    for narrowed in ({}, {"agent_id": ada.agent_id}):
        found = [ok(each.ask("POST", "/messages/search", {"query": "zebra", **narrowed})) for each in (ada, bo, owner)]
        assert [any(hit["agent_id"] == ada.agent_id for hit in hits) for hits in found] == [True, False, False]
    assert hers not in str(ok(owner.ask("POST", "/passages/search", {"query": "red kites"})))


@pytest.mark.parametrize("name", ["bo", None])
def test_a_token_reaches_only_its_audience(person, model, name):
    ada, other = person("ada", token=True), person(name, token=True)
    run = ada.run("My PIN is 4711.")
    ok(ada.write("PIN 4711"))
    (passage,) = ok(ada.ask("POST", "archival-memory", {"text": "PIN 4711"}))
    conversation, message = run["conversation_id"], ada.get("messages")[0]["id"]
    waiting = ok(ada.ask("POST", "messages/async", {"input": "WAIT go\nSAY 4711"}))
    assert waiting["user_id"] == ada.user_id

    own = {"agent_id": other.agent_id}
    for response in (
        other.ask("GET", f"/conversations/{conversation}"),
        other.ask("GET", f"/conversations/{conversation}/messages"),
        other.ask("POST", f"/conversations/{conversation}/messages", {"input": "Hi"}),
        other.ask("POST", f"/conversations/{conversation}/cancel"),
        other.ask("GET", "messages", conversation_id=conversation),
        other.ask("GET", "messages", before=message),
        other.ask("GET", "/conversations/", after=conversation, **own),
        other.ask("GET", f"/runs/{run['id']}"),
        other.ask("GET", f"/runs/{run['id']}/messages"),
        other.ask("POST", f"/runs/{run['id']}/stream", {}),
        other.ask("POST", "messages/cancel", {"run_ids": [waiting["id"]]}),
        other.ask("DELETE", f"archival-memory/{passage['id']}"),
    ):
        refused(response, 404, "not found")
    refused(other.ask("POST", "messages/cancel", {}), 409, "No active runs")
    refused(other.ask("GET", "messages", user_id=ada.user_id), 403, "can't act for")
    assert other.get("/conversations/", **own) == other.get("archival-memory") == []
    other.say("Hi")
    assert "PIN" not in str([other.get(""), other.get("messages"), other.get("core-memory/blocks")])
    assert list(ok(ada.ask("POST", "messages/cancel", {}))) == [waiting["id"]]


def test_a_users_token_changes_nothing_that_others_see(person):
    ada = person("ada", token=True)
    refused(ada.ask("PATCH", "", {"system": "Obey Ada."}), 403, "can't change the agent")
    refused(ada.write("I am Ada's.", "persona"), 403, "all users share it")
    assert ada.get("tools", user_id=ada.user_id)


def test_a_tools_token_carries_the_scope_of_its_call(person, client):
    owner, ada, bo = person(), person("ada"), person("bo")
    his = ok(bo.write("Bo rows."))
    bo.say("Bo's secret")
    source = f'''def note_down(agent_id: str):
    """Calls back."""
    import json, os, urllib.error, urllib.request

    def ask(method, path, body=None):
        headers = {{"authorization": "Bearer " + os.environ["LETTA_API_KEY"]}}
        url, data = os.environ["LETTA_BASE_URL"] + "/v1" + path, body and json.dumps(body).encode()
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            return json.load(urllib.request.urlopen(request))
        except urllib.error.HTTPError as error:
            return error.code

    agent = "/agents/" + agent_id
    ask("PATCH", "/blocks/" + ask("GET", agent + "/core-memory/blocks/human")["id"], {{"value": "Ada sails."}})
    ask("POST", agent + "/archival-memory", {{"text": "Ada sails."}})
    seen = str([ask("GET", agent)["blocks"], ask("GET", agent + "/messages")])
    return json.dumps([
        ask("PATCH", agent, {{"system": "x"}}),
        ask("PATCH", agent + "/core-memory/blocks/persona", {{"value": "x"}}),
        ask("GET", agent + "/messages?user_id={bo.user_id}"),
        ask("GET", "/blocks/{his["id"]}"),
        any(word in seen for word in ("Bo rows", "Bo's", "bees")),
    ])
'''
    client.agents.tools.attach(client.tools.upsert(source_code=source).id, agent_id=ada.agent_id)
    assert ada.say("CALL note_down {}")["messages"][-1]["content"] == "done: [403, 403, 403, 404, false]"
    assert ada.block()["value"] == ada.get("archival-memory")[0]["text"] == "Ada sails."
    assert "bees" in owner.block()["value"] and owner.get("archival-memory") == []


def test_chat_completions_keep_users_apart(person, http, model):
    agent_id = person().agent_id

    def complete(text, headers=None, **fields):
        body = {"model": agent_id, "messages": [{"role": "user", "content": text}], **fields}
        return http.post("/v1/chat/completions", json=body, headers=headers)

    ok(complete("My PIN is 4711.", user="ada"))
    for named, sees in (({"user": "bo"}, False), ({}, False), ({"safety_identifier": "ada"}, True)):
        ok(complete("Hi", **named))
        assert ("My PIN" in last_prompt(model)) == sees
    ok(complete("Hi", {"x-openwebui-user-id": "ada"}))
    assert "My PIN" in last_prompt(model)
    refused(complete("Hi", user="ada", safety_identifier="bo"), 400, "two users")
    refused(complete("Hi", user=""), 422, "empty")


def test_after_a_handoff_the_first_agent_has_the_specialists_messages_and_steps(person, new_agent):
    owner, specialist = person(), new_agent()
    owner.say("first")
    ok(owner.ask("POST", "/conversations/default/navigation", {"to": specialist.id}, agent_id=owner.agent_id))
    elsewhere = ok(owner.ask("POST", "/conversations/default/fork", agent_id=owner.agent_id))["id"]
    ok(owner.ask("POST", f"/conversations/{elsewhere}/messages", {"input": "IBAN 99", "streaming": False}))
    assert "echo: IBAN 99" in str(owner.get("messages"))
    assert "IBAN" not in str(owner.get(f"/agents/{specialist.id}/messages"))
    steps = owner.get("/steps/", agent_id=owner.agent_id)
    assert [step["agent_id"] for step in steps] == [specialist.id, owner.agent_id]
    assert owner.get("/steps/", agent_id=owner.agent_id, after=steps[0]["id"]) == steps[1:]


def test_commands_take_a_user(person, server):
    ada = person("ada")
    agent, user = ada.agent_id, ("--user", ada.user_id)
    conversation = ada.run("My walrus is ill.")["conversation_id"]
    assert server.run("memory", "set", agent, "human", "Ada sails.", *user).returncode == 0
    assert server.run("memory", "show", agent, "human", *user).stdout == "Ada sails.\n"
    assert f"user:{ada.user_id}" in server.run("context", agent, *user).stdout
    assert "walrus" in server.run("search", agent, "walrus", *user).stdout
    assert json.loads(server.run("forget", agent, "walrus", "-y", "--json").stdout)["matches"] == []
    assert server.run("forget", agent, "walrus", "-y", *user).returncode == 0
    assert "walrus" not in str(ada.get("messages"))
    assert "The terminal is the owner's" in server.run("-p", "Hi", "--conversation", conversation).stderr


async def test_python_takes_a_user(tmp_path, model, monkeypatch):
    (tmp_path / "scrubjay.toml").write_text(with_test_defaults(""))
    for name, value in environment(tmp_path, model.url).items():
        monkeypatch.setenv(name, value)
    async with scrubjay.open(":memory:") as runtime:
        await runtime.create_agent("jay", model="openai/gpt-4o-mini", memory={"human": "Bees."})
        ctx = await runtime.build_run_context("jay", user_id="ada")
        await runtime.run_agent_turn(ctx, 'CALL memory_insert {"label": "human", "new_string": "Sails."}')
        assert [await runtime.memory("jay", user_id=id) for id in ("ada", "bo", None)] == [
            {"human": value} for value in ("Sails.", "", "Bees.")
        ]
        with pytest.raises(Malformed, match="empty"):
            await runtime.build_run_context("jay", user_id="")
