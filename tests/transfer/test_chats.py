"""ChatGPT and Claude exports. The samples are written here, after the layout of those exports."""

import json
import zipfile

import pytest

from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.scopes import Scope
from scrubjay.transfer.chats import read_chat
from scrubjay.transfer.input_files import read_chat_export
from tests.support import documents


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


def texts(chat):
    return [message.text for message in read_chat(chat, Scope("agent-1")).messages]


def test_chatgpts_archives_are_read_inside_the_privacy_portals(tmp_path):
    def inner(id):
        return documents.zipped({"conversations-000.json": json.dumps([CHATGPT | {"id": id}])})

    files = {f"User Online Activity/Conversations__x-chatgpt-000{n}.zip": inner(f"c{n}") for n in (1, 2)}
    files["User Online Activity/Files__x-files-0001.zip"] = inner("a file that the user once uploaded")
    files["__MACOSX/User Online Activity/._Conversations__x-chatgpt-0001.zip"] = "no zip"
    (path := tmp_path / "OpenAI-export.zip").write_bytes(documents.zipped(files))
    assert [chat["id"] for chat in read_chat_export(path)] == ["c1", "c2"]
    for content, cause in [(inner("c1")[:40], "cut short"), (documents.zipped({"users.json": "[]"}), "several zips")]:
        path.write_bytes(documents.zipped({"Conversations__x.zip": content}))
        with pytest.raises(ScrubjayError, match=cause):
            read_chat_export(path)


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("Wrap it. \ue200cite\ue202turn0search1\ue202turn0news2\ue201\nThen wait.", "Wrap it.\nThen wait."),
        ("Wrap it \ue200filecite\ue202turn0file0\ue201.", "Wrap it."),
        ('Go to \ue200entity\ue202["city","K\\u00f6ln","in Germany"]\ue201 now.', "Go to Köln now."),
        ("See \ue200url\ue202the guide\ue202turn0search0\ue201.", "See the guide."),
        ("\ue203Bees cluster.\ue204\ue206", "Bees cluster."),
        ("It is warm【4:0†source】【12†L3-L9】. 【重要】", "It is warm. 【重要】"),
        ("It is warm.:contentReference[oaicite:0]{index=0}", "It is warm."),
    ],
)
def test_citation_markers_are_stripped_from_replies(marked, plain):
    chat = {"mapping": {"a": node(None, "user", marked), "b": node("a", "assistant", marked)}}
    assert texts(chat) == [marked, plain]


def test_chatgpts_newest_branch_is_taken_when_none_is_marked():
    replies = {"new": node("a", "assistant", "Kept.", 1_700_000_900), "old": node("a", "assistant", "Replaced.")}
    assert texts({"mapping": {"a": node(None, "user", "Hi")} | replies}) == ["Hi", "Kept."]


def test_claudes_abandoned_retries_and_edits_are_left_out():
    root = "00000000-0000-4000-8000-000000000000"
    tree = [("q1", root), ("a1", "q1"), ("q1 edited", root), ("a2", "q1 edited"), ("a2 again", "q1 edited")]
    tree += [("q3", "a2 again"), ("a3", "a message that is not in the export")]
    flat = [
        {
            "uuid": id,
            "text": id,
            "sender": "human" if id[0] == "q" else "assistant",
            "created_at": f"2024-05-06T07:08:0{n}Z",
        }
        for n, (id, _) in enumerate(tree)
    ]
    linked = [message | {"parent_message_uuid": parent} for message, (_, parent) in zip(flat, tree, strict=True)]
    assert texts({"chat_messages": linked}) == ["q1 edited", "a2 again", "q3", "a3"]
    assert texts({"chat_messages": linked, "current_leaf_message_uuid": "a1"}) == ["q1", "a1"]
    assert texts({"chat_messages": flat}) == ["q1", "a1", "q1 edited", "a2 again", "q3", "a3"]


def test_claudes_manifest_is_answered_with_the_zip_to_download(server, tmp_path):
    files = [
        {"category": name, "filename": f"{name}-000.zip", "export_url": "https://example.com/secret"}
        for name in ("light_metadata", "conversations")
    ]
    (path := tmp_path / "manifest-1.json").write_text(json.dumps({"instructions": "Download.", "data_files": files}))
    failed = server.run("import", path)
    assert failed.returncode == 1 and "Download conversations-000.zip in" in failed.stderr
    assert "secret" not in failed.stderr
