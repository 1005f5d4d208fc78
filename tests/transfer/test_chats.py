"""ChatGPT and Claude exports. The samples are written here, after the layout of those exports."""

import json
import zipfile

import pytest

from scrubjay.domain.scopes import Scope
from scrubjay.transfer.chats import read_chat


def node(parent, role, text, time=1_700_000_000.5, **fields):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": time, "content": content, **fields}}


CHATGPT = {
    "id": "c1",
    "title": "Bees",
    "create_time": 1_700_000_000,
    "current_node": "kept",
    "mapping": {
        "root": {"parent": None, "message": None},
        "setup": node("root", "system", "", None),
        "ask": node("setup", "user", "How do I winter my bees?"),
        "code": node("ask", "assistant", "search('bees')", recipient="browser"),
        "kept": node("code", "assistant", "Wrap the hive.", None),
        "retried": node("ask", "assistant", "A reply that was replaced."),
    },
}
CLAUDE = {
    "uuid": "c2",
    "name": "Sourdough",
    "created_at": "2024-05-06T07:08:09.000000Z",
    "chat_messages": [
        {"uuid": "m1", "sender": "human", "text": "My starter smells.", "created_at": "2024-05-06T07:08:10Z"},
        {"uuid": "m2", "sender": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "Feed it."}]},
    ],
}


def test_exports_become_searchable_history_once(server, client, model, new_agent, tmp_path):
    agent, zipped, plain = new_agent(), tmp_path / "export.zip", tmp_path / "conversations.json"
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/conversations.json", json.dumps([CHATGPT, {"mapping": {}}]))
    plain.write_text(json.dumps([CLAUDE]), "utf-8-sig")
    added = [json.loads(server.run("import", f, "--agent", agent.id, "--json").stdout) for f in (zipped, plain, zipped)]
    assert [each["new_messages"] for each in added] == [2, 2, 0]

    talks = {each.summary: each for each in client.conversations.list(agent_id=agent.id)}
    said = client.conversations.messages.list(talks["Bees"].id, order="asc").items[1:]
    assert [(m.content, str(m.date)[:10]) for m in said] == [
        ("How do I winter my bees?", "2023-11-14"),
        ("Wrap the hive.", "2023-11-14"),
    ]
    assert len(client.conversations.retrieve(talks["Sourdough"].id).in_context_message_ids) == 1
    found = client.agents.messages.create(agent.id, input='CALL conversation_search {"query": "starter smells"}')
    assert "My starter smells." in found.messages[1].tool_return and "2024-05-06" in found.messages[1].tool_return
    assert "winter" not in json.dumps(model.requests[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(json.dumps([CLAUDE])[:90], "cut short"), ("[1]", "neither"), ("PK\x03\x04 and no more", "can't be unpacked")],
)
def test_a_bad_export_names_its_fault(server, tmp_path, content, cause):
    (path := tmp_path / "file").write_text(content)
    failed = server.run("import", path, "--agent", "anyone")
    assert failed.returncode == 1 and cause in failed.stderr


def test_parents_that_form_a_ring_end_the_walk():
    ring = {"mapping": {"a": node("b", "user", "One."), "b": node("a", "assistant", "Two.")}, "current_node": "b"}
    assert [message.text for message in read_chat(ring, Scope("agent-1")).messages] == ["One.", "Two."]
