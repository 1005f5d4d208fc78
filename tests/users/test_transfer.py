"""Agent files carry scopes, under a key that Letta ignores."""

import json

import pytest

from tests.support.remains import marker
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


@pytest.fixture
def say(api, model):
    def say(to, user, text):
        """Returns all that the model was sent."""
        model.reset()
        path = f"/{'agents' if to.startswith('agent-') else 'conversations'}/{to}/messages"
        api("POST", path, input=text, streaming=False, user_id=user)
        wait_for(lambda: not api("GET", "/runs/active"))
        return json.dumps(model.requests)

    return say


@pytest.fixture
def upload(http):
    def upload(document):
        response = http.post("/v1/agents/import", files={"file": ("a.af", json.dumps(document))})
        return response.json()["agent_ids"][0] if response.is_success else response

    return upload


@pytest.fixture
def jay(api):
    blocks = [{"label": "human", "value": "Keeps bees"}, {"label": "notes", "value": ""}]
    tools = ["archival_memory_insert", "archival_memory_search", "conversation_search", "memory_insert"]
    return api("POST", "/agents/", model=MODEL, memory_blocks=blocks, tools=tools, enable_sleeptime=True)["id"]


def test_scopes_survive_a_round_trip_and_stay_out_of_lettas_part(api, say, upload, jay):
    ada, secret, hidden, owners = marker(), marker(), marker(), marker()
    api("PATCH", f"/agents/{jay}/sleeptime", sleeptime_agent_frequency=1)
    say(jay, ada, call("memory_insert", label="human", new_string=f"block {secret}"))
    say(jay, ada, call("archival_memory_insert", content=f"kite passage {secret}"))
    say(jay, None, call("archival_memory_insert", content=f"kite {owners}"))
    say(jay, None, call("memory_insert", label="notes", new_string=owners))
    isolated = api("POST", f"/conversations/?agent_id={jay}", user_id=ada, isolated_block_labels=["human"])["id"]
    say(isolated, ada, call("memory_insert", label="human", new_string=hidden))
    api("PATCH", f"/users/{ada}", name="Ada", timezone="Europe/Oslo")
    document = api("GET", f"/agents/{jay}/export")
    for file in (document, api("GET", f"/agents/{jay}/export?conversation_id={isolated}")):
        lettas = json.dumps({key: value for key, value in file.items() if key != "scrubjay"})
        assert not any(text in lettas for text in (ada, secret, hidden)) and hidden in str(file["scrubjay"])
    name = api("POST", "/templates", type="agent", agent_id=jay)["name"]
    template = json.dumps(api("GET", f"/templates/{name}:latest"))
    assert "bees" in template and ada not in template and secret not in template

    before = api("GET", f"/users/{ada}/export")
    api("DELETE", f"/users/{ada}")
    copy = upload(document)
    after = api("GET", f"/users/{ada}/export")
    assert (after["name"], after["timezone"]) == ("Ada", "Europe/Oslo")
    versions = [sorted([v["value"] for v in b["versions"]] for b in each["blocks"]) for each in (before, after)]
    assert versions[0] == versions[1]
    seen = say(copy, ada, call("archival_memory_search", query="kite"))
    assert f"block {secret}" in seen and hidden not in seen and owners not in seen
    assert len(api("GET", f"/users/{ada}/export")["conversations"]) == len(before["conversations"])
    found = api("GET", f"/agents/{copy}/messages?user_id={ada}&order=desc&limit=3")
    assert f"passage {secret}" in str([each.get("tool_return") for each in found])
    for other in (None, "bo"):
        seen = say(
            copy, other, call("archival_memory_search", query="kite") + "\n" + call("conversation_search", query="kite")
        )
        assert secret not in seen and hidden not in seen and (owners in seen) == (other is None)


def test_a_file_without_scopes_gets_them_by_rule(api, say, upload, jay):
    sender, secret, owners = marker().upper(), marker(), marker()
    say(jay, None, call("archival_memory_insert", content=f"kite {owners}"))
    say(jay, None, call("memory_insert", label="notes", new_string=owners))
    chat = api("POST", f"/conversations/?agent_id={jay}")["id"]
    say(chat, None, f"I am {secret}\n" + call("archival_memory_search", query="kite") + "\nSAY ok")
    document = api("GET", f"/agents/{jay}/export")
    ours = document["scrubjay"]
    for entry in (ours, *ours["extras"].values(), *ours["passages"], *ours["conversations"]):
        for key in ("scopes", "scope", "private", "audience"):
            entry.pop(key, None)
    ours["conversations"][0]["session_key"] = f"slack:direct:{sender.lower()}"
    ours["conversations"][0]["messages"][1]["sender_id"] = f"slack:{sender}"
    ours["conversations"].append({"id": "conv-9", "agent_id": "agent-0", "session_key": "slack:channel:c1:thread:2"})

    copy = upload(document)
    theirs = json.dumps(api("GET", f"/users/slack:{sender}/export"))
    assert secret in theirs and owners not in theirs
    audiences = {each["audience"] for each in api("GET", f"/agents/{copy}/export")["scrubjay"]["conversations"]}
    assert audiences == {f"user:slack:{sender}", "group:slack:channel:c1"}
    assert owners not in say(copy, "bo", call("archival_memory_search", query="kite"))


@pytest.mark.parametrize(
    ("part", "entry", "cause"),
    [
        ("scopes", {"id": "scope-0", "agent_id": "agent-0", "audience": "admin"}, "not an audience"),
        ("scopes", {"id": "scope-0", "agent_id": "agent-0", "audience": "user:"}, "user_id is empty"),
        ("blocks", {"id": "block-9", "label": "a", "value": "", "scope_id": "scope-4"}, "no scope with that id"),
        ("users", {"id": "user-0", "user_id": "ada", "timezone": "Mars"}, "not a time zone"),
    ],
)
def test_a_bad_scope_is_refused(api, upload, jay, part, entry, cause):
    document = api("GET", f"/agents/{jay}/export")
    document["scrubjay"][part].append(entry)
    assert (refused := upload(document)).is_client_error and cause in refused.text


def test_imported_chats_belong_to_the_named_user(api, say, jay):
    secret = marker()
    chats = [{"uuid": "1", "chat_messages": [{"sender": "human", "text": f"My kite is {secret}"}]}]
    for user in ("ada", "cy"):
        assert api("POST", f"/agents/{jay}/import-chats", conversations=chats, user_id=user)["new_messages"] == 1
    for user in ("ada", "bo", None):
        assert (secret in say(jay, user, call("conversation_search", query="kite"))) == (user == "ada")
