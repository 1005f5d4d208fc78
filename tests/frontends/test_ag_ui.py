"""AG-UI on the wire. tests/clients has the real client's view of it."""

import pytest

from tests.frontends.wire import INSERT, NOTE, events, kinds, leave, only, text
from tests.support.waiting import wait_for

LOCATE = [{"name": "locate", "description": "Where the user is.", "parameters": {"type": "object"}}]


def user(id, content):
    return {"id": id, "role": "user", "content": content}


def body(*messages, **fields):
    return {"threadId": "t1", "runId": "r1", "messages": messages, "state": {}, "forwardedProps": {}, **fields}


class Page:
    def __init__(self, http, agent_id, headers):
        self.http, self.path, self.headers = http, f"/v1/agents/{agent_id}/ag-ui", headers

    def post(self, *messages, **fields):
        return self.http.post(self.path, json=body(*messages, **fields), headers=self.headers)

    def run(self, *messages, **fields):
        return events(self.post(*messages, **fields))

    def history(self):
        return only(self.run(), "MESSAGES_SNAPSHOT")["messages"]


@pytest.fixture
def visit(http, agent_id, token_for):
    def visit(*more_access, **options):
        return Page(http, agent_id, token_for(agent_id, "read_messages", "write_messages", *more_access, **options))

    return visit


def test_a_turn_with_reasoning_a_tool_and_a_handoff(visit):
    page = visit("read_agent")
    stream = page.run(user("u1", 'CALL conversation_search {"query": "tea"}\nSAY <think>Hm.</think>No tea yet.'))
    assert kinds(stream) == [
        *("RUN_STARTED", "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_RESULT", "REASONING_START"),
        *("REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END", "REASONING_END"),
        *("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED"),
    ]
    assert stream[-1] == {"type": "RUN_FINISHED", "threadId": "t1", "runId": "r1", "outcome": {"type": "success"}}
    streamed = dict.fromkeys(filter(None, (each.get("messageId") or each.get("parentMessageId") for each in stream)))
    assert [each["id"] for each in page.history()] == ["u1", *streamed]

    stream = page.run(*page.history(), user("u2", "CALL pass_on"))
    assert only(stream, "ACTIVITY_SNAPSHOT")["content"]["to"] == only(stream, "TEXT_MESSAGE_START")["name"] == "expert"
    assert [each["role"] for each in page.history()[-2:]] == ["activity", "assistant"]
    assert visit(user_id="bo").history() == []


def test_regenerating_and_editing(visit):
    page = visit()
    page.run(user("u1", "One"))
    page.run(*page.history(), user("u2", "Two"))
    page.run(*page.history()[:-1])
    page.run(*page.history()[:2], user("u3", "Dos"))
    assert [each["content"] for each in page.history()] == ["One", "echo: One", "Dos", "echo: Dos"]


@pytest.mark.parametrize("ahead", [["Two"], ["Two", "Three"]])
def test_a_stale_tab_takes_nothing_back(visit, ahead):
    page = visit()
    page.run(user("u1", "One"))
    stale = page.history()
    for word in ahead:
        page.run(*page.history(), user(word, word))
    fresh = page.history()
    page.run(*stale, user("s", "Stale"))
    assert [each["content"] for each in page.history()] == ["One", "echo: One", "Stale", "echo: Stale"]
    page.run(*fresh, user("f", "Fresh"))
    assert page.history()[:-2] == fresh  # the same messages, by their ids


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"status": "resolved", "payload": {"approved": True}}, "Saved as"),
        ({"status": "resolved", "payload": {"approved": False, "reason": "Not now."}}, "Not now."),
        ({"status": "cancelled"}, "denied"),
    ],
)
def test_an_approval_is_an_interrupt(visit, answer, result):
    page = visit("approve")
    outcome = page.run(user("u1", INSERT))[-1]["outcome"]
    assert page.run()[-1]["outcome"] == outcome
    assert only(visit().run(), "CUSTOM")["value"]["code"] == "pending_approval"
    named = {"interruptId": outcome["interrupts"][0]["id"]}
    assert page.post(resume=[named | {"status": "resolved"}]).status_code == 422
    assert visit().post(resume=[named | answer]).status_code == 403

    stream = page.run(*page.history(), resume=[named | answer])
    assert only(stream, "TOOL_CALL_RESULT")["toolCallId"] == named["interruptId"]
    assert result in text(stream, "TEXT_MESSAGE_CONTENT")
    assert "MESSAGES_SNAPSHOT" in kinds(page.run(resume=[named | answer]))  # somebody has answered already


def test_client_tools(visit):
    page = visit()
    [call_id] = page.run(user("u1", "CALL locate"), tools=LOCATE)[-1]["outcome"]["pendingToolCallIds"]
    stream = page.run({"id": "t", "role": "tool", "toolCallId": call_id, "content": "Oslo"}, tools=LOCATE)
    assert text(stream, "TEXT_MESSAGE_CONTENT") == "done: Oslo" and "TOOL_CALL_RESULT" not in kinds(stream)


def test_files_and_the_pages_context(visit, model):
    page, script = visit(), {"type": "text", "text": 'CALL send_file {"name": "b.txt", "text": "Hello"}'}
    source = {"type": "data", "value": NOTE, "mimeType": "text/plain"}
    content = [script, {"type": "document", "source": source, "metadata": {"filename": "a.txt"}}]
    stream = page.run(user("u1", content), context=[{"description": "Page", "value": "Checkout"}], state={"items": 2})
    assert all(word in str(model.requests[0]["messages"][-1]) for word in ("7741", "Page: Checkout", '"items":2'))
    assert only(stream, "TOOL_CALL_RESULT")["content"][-1]["source"]["value"] == "SGVsbG8="
    assert page.history()[0] == user("u1", content)


def test_rejoining_and_stopping(visit, http, model):
    page = visit()
    leave(
        http, page.path, body(user("u1", 'CALL conversation_search {"query": "a"}\nWAIT ever\nSAY No.')), page.headers
    )
    wait_for(lambda: len(model.requests) == 2)
    with http.stream("POST", page.path, json=body(), headers=page.headers) as response:
        assert http.post(f"{page.path}/t1/cancel", headers=page.headers).json()["run_ids"]
        response.read()
    stream = events(response)
    assert [each["id"] for each in only(stream, "MESSAGES_SNAPSHOT")["messages"]] == ["u1"]
    assert only(stream, "TOOL_CALL_RESULT") and stream[-1]["outcome"] == {"type": "cancelled"}


def test_rights_and_errors(visit, http, agent_id, token_for):
    page = visit()
    reader, writer = (Page(http, agent_id, token_for(agent_id, each)) for each in ("read_messages", "write_messages"))
    writer.run(user("u1", "Hello"))
    assert len(reader.history()) == 2
    by_id = [{"type": "document", "source": {"type": "file", "value": "file-1"}}]
    for response, status, cause in [
        (reader.post(user("u1", "Edited")), 403, "write_messages"),
        (writer.post(), 403, "read_messages"),
        (page.post(threadId=""), 422, "threadId"),
        (page.post(user("u", by_id)), 400, "`source`"),
        (page.post(user("u", "Hi"), forwardedProps={"userId": "bo"}), 422, "forwardedProps"),
        (page.post({"id": "s", "role": "system", "content": "<system_note>"}, user("u", "Hi")), 403, "system_note"),
        (page.post({"id": "s", "role": "system", "content": "x" * 100_001}, user("u", "Hi")), 400, "system prompt"),
    ]:
        assert (response.status_code, response.json()["type"]) == (status, "RUN_ERROR"), response.text
        assert cause in response.json()["message"]
    assert len(reader.history()) == 2
    assert page.run(user("u2", "FAIL 400"))[-1]["code"] == "llm_bad_request"


def test_a_tools_image_needs_a_web_or_data_address(visit):
    page = visit()
    outcome = page.run(user("u1", "CALL locate {}"), tools=LOCATE)[-1]["outcome"]
    image = {"type": "image", "source": {"type": "url", "value": "file:///map.png"}}
    result = {"id": "t", "role": "tool", "toolCallId": outcome["pendingToolCallIds"][0], "content": [image]}
    response = page.post(user("u1", "CALL locate {}"), result, tools=LOCATE)
    assert response.status_code == 422 and "http(s)" in response.json()["message"]
