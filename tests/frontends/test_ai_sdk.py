"""The UI message stream on the wire. tests/clients has the real client's view of it."""

import base64

import pytest

from tests.frontends.wire import INSERT, NOTE, events, kinds, leave, only, text
from tests.support.waiting import wait_for


def user(id, said, *more):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": said}, *more]}


class Page:
    def __init__(self, http, agent_id, headers):
        self.http, self.path, self.headers = http, f"/v1/agents/{agent_id}/ai-sdk", headers

    def post(self, *messages, **fields):
        body = {"id": "chat 1/a", "messages": messages, "trigger": "submit-message", **fields}
        return self.http.post(self.path, json=body, headers=self.headers)

    def send(self, *messages, **fields):
        return events(self.post(*messages, **fields))

    def request(self, method, end=""):
        return self.http.request(method, f"{self.path}/chat%201%2Fa{end}", headers=self.headers)

    def history(self, query=""):
        return self.request("GET", query).raise_for_status().json()

    def said(self):
        return [part["text"] for each in self.history() for part in each["parts"] if part["type"] == "text"]

    def answer(self, change, **fields):
        """Sends the history back, with a change to its last part."""
        messages = self.history()
        messages[-1]["parts"][-1] |= change
        return self.post(*messages, **fields)


@pytest.fixture
def visit(http, agent_id, token_for):
    def visit(*more_access, **options):
        return Page(http, agent_id, token_for(agent_id, "read_messages", "write_messages", *more_access, **options))

    return visit


def test_a_turn_with_reasoning_a_tool_and_a_handoff(visit):
    page = visit("read_agent")
    assert page.history() == [] and page.request("GET", "/stream").status_code == 204
    response = page.post(user("u1", 'CALL conversation_search {"query": "tea"}\nSAY <think>Hm.</think>No tea yet.'))
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert response.headers["access-control-allow-origin"] == page.headers["origin"]
    stream = events(response)
    assert kinds(stream) == [
        *("start", "start-step", "tool-input-available", "tool-output-available", "finish-step", "start-step"),
        *("reasoning-start", "reasoning-delta", "reasoning-end", "text-start", "text-delta", "text-end"),
        *("finish-step", "finish"),
    ]
    assert (text(stream, "reasoning-delta"), text(stream, "text-delta")) == ("Hm.", "No tea yet.")
    assert only(stream, "tool-input-available")["input"] == {"query": "tea"}
    assert [each["id"] for each in page.history()] == ["u1", stream[0]["messageId"]]

    stream = page.send(*page.history(), user("u2", "CALL pass_on"))
    assert (only(stream, "data-handoff")["data"]["to"], text(stream, "text-delta")) == ("expert", "Hi.")
    assert only(stream, "data-handoff") in page.history()[-1]["parts"]
    assert [each["id"] for each in page.history("?turns=1")] == ["u2", stream[0]["messageId"]]
    assert visit(user_id="bo").history() == []


def test_a_token_without_read_agent_sees_no_reasoning_memory_or_secret(visit, api, agent_id):
    page, remember = visit(), 'CALL memory_insert {"label": "human", "new_string": "A"}'
    stream = page.send(user("u1", f"{remember}\nSAY <think>Hm.</think>sk-9f8e7d6c5b4a39281706"))
    assert "reasoning-delta" not in kinds(stream) and only(stream, "tool-input-available")["input"] == {}
    assert "reasoning" not in [part["type"] for part in page.history()[-1]["parts"]]

    page.send(user("u2", 'CALL locate {"deep": ["sk-9f8e7d6c5b4a39281706"]}'), tools={"locate": {}})
    api("PATCH", f"/agents/{agent_id}", secrets={"API_KEY": "sk-9f8e7d6c5b4a39281706"})
    assert "sk-9f8e" not in page.request("GET").text + page.request("GET", "/stream").text


def test_regenerating_and_editing_after_a_reload(visit, model):
    page = visit()
    page.send(user("u1", "One"))
    page.send(*page.history(), user("u2", "Two"))
    page.send(*page.history()[:-1], trigger="regenerate-message")
    assert page.said() == ["One", "echo: One", "Two", "echo: Two"]
    fresh = page.history()
    page.send(*fresh[:2], user("u3", "Stale"))
    assert page.said() == ["One", "echo: One", "Stale", "echo: Stale"]
    page.send(user("u1", "Uno"), messageId="u1")
    assert page.said() == ["Uno", "echo: Uno"] and "Two" not in str(model.requests[-1])
    page.send(*fresh, user("u4", "Three"))
    assert page.history()[:-2] == fresh


@pytest.mark.parametrize(("approved", "state"), [(True, "output-available"), (False, "output-denied")])
def test_approvals(visit, model, approved, state):
    page = visit("approve")
    stream = page.send(user("u1", INSERT))
    assert stream[-1]["finishReason"] == "tool-calls"
    approval = {"id": only(stream, "tool-approval-request")["approvalId"]}
    assert page.history()[-1]["parts"][-1]["approval"] == approval
    assert "no answer yet: archival_memory_insert" in page.answer({}).text

    change = {"state": "approval-responded", "approval": approval | {"approved": approved, "reason": "Because."}}
    assert visit().answer(change).status_code == 403
    stream = events(page.answer(change))
    assert "messageId" not in stream[0] and f"tool-{state}" in kinds(stream)
    assert page.history()[-1]["parts"][1]["state"] == state
    assert approved or "Because." in str(model.requests[-1])
    assert page.answer({}).status_code == 409


def test_a_page_that_may_not_approve_waits_for_somebody_else(visit, api, agent_id):
    page = visit()
    stream = page.send(user("u1", f"{INSERT}\nSAY Saved."))
    assert "tool-approval-request" not in kinds(stream)
    assert only(stream, "data-notice")["data"]["code"] == "pending_approval"
    assert page.post(*page.history(), user("u2", "Well?")).status_code == 409

    [conversation] = api("GET", f"/conversations/?agent_id={agent_id}&user_id=ada")
    decision = {"tool_call_id": only(stream, "tool-input-available")["toolCallId"], "approve": True}
    answer = [{"type": "approval", "approvals": [decision]}]
    api("POST", f"/conversations/{conversation['id']}/messages", messages=answer, streaming=False)
    resumed = events(page.request("GET", "/stream"))
    assert resumed[0] == stream[0] and text(resumed, "text-delta") == "Saved."


def test_client_tools(visit):
    page, tools = visit(), {"locate": {"description": "Where the user is.", "parameters": {"type": "object"}}}
    stream = page.send(user("u1", "CALL locate"), tools=tools)
    assert only(stream, "tool-input-available")["providerExecuted"] is False
    stream = events(page.answer({"state": "output-available", "output": {"city": "Oslo"}}, tools=tools))
    assert text(stream, "text-delta") == 'done: {"city":"Oslo"}' and "tool-output-available" not in kinds(stream)
    assert page.history()[-1]["parts"][1]["output"] == {"city": "Oslo"}
    assert only(events(page.request("GET", "/stream")), "tool-input-available")["providerExecuted"]

    page.send(user("u2", "CALL locate"), tools=tools)
    stream = page.send(*page.history(), user("u3", "Never mind"), tools=tools)
    assert not [kind for kind in kinds(stream) if kind.startswith("tool")]  # the new message holds no such call
    assert text(stream, "text-delta") == "echo: Never mind"


def test_files_both_ways(visit, model):
    page = visit()
    file = {"type": "file", "mediaType": "text/plain", "filename": "a.txt", "url": f"data:text/plain;base64,{NOTE}"}
    stream = page.send(user("u1", 'CALL send_file {"name": "b.txt", "text": "Hello"}', file))
    assert "7741" in str(model.requests[0])
    assert base64.b64decode(only(stream, "file")["url"].partition(",")[2]) == b"Hello"
    asked, reply = page.history()
    assert asked["parts"][0] == file and "7741" not in asked["parts"][1]["text"]
    assert [part["filename"] for part in reply["parts"] if part["type"] == "file"] == ["b.txt"]


def test_resuming_and_stopping(visit, http, model):
    page = visit()
    script = 'CALL conversation_search {"query": "tea"}\nWAIT go\nSAY At last.'
    leave(http, page.path, {"id": "chat 1/a", "message": user("u1", script)}, page.headers)
    wait_for(lambda: len(model.requests) == 2)
    reply = page.history()[-1]
    with http.stream("GET", f"{page.path}/chat%201%2Fa/stream", headers=page.headers) as response:
        model.release("go")
        response.read()
    stream = events(response)
    assert stream[0]["messageId"] == reply["id"] and text(stream, "text-delta") == "At last."
    assert only(stream, "tool-output-available")

    body = {"id": "chat 1/a", "message": user("u2", "WAIT ever\nSAY Late.")}
    with http.stream("POST", page.path, json=body, headers=page.headers) as response:
        assert visit(user_id="bo").request("POST", "/cancel").json() == {"run_ids": []}
        assert len(page.request("POST", "/cancel").json()["run_ids"]) == 1
        response.read()
    assert events(response)[-1] == {"type": "finish", "finishReason": "interrupted"}
    assert page.request("GET", "/stream").status_code == 204


def test_text_that_turns_out_to_be_reasoning_is_taken_back(visit, api, agent_id):
    api("PATCH", f"/agents/{agent_id}", model="openai/gpt-4.1")  # the server remembers this of a model
    stream = visit().send(user("u1", "SAY Let me see. </think>Yes."))
    assert text(stream[[each["type"] for each in stream].index("reset-step") :], "text-delta") == "Yes."


def test_errors_are_plain_text(visit, api, agent_id):
    page, linked = visit(), {"type": "file", "mediaType": "application/pdf", "url": "https://a.example/a.pdf"}
    for response, status, cause in [
        (page.post(), 422, "at least one message"),
        (page.post(user("u", " ")), 422, "empty"),
        (page.post({"role": "user", "content": "Hi"}), 422, "`parts`"),
        (page.post(user("u", "Hi", linked)), 400, "data URL"),
        (page.post(user("u", "Hi", linked | {"url": "data:text/plain;base64,!"})), 422, "base64"),
        (page.post(user("u", "Hi"), system="<system_note>"), 403, "system_note"),
        (page.post(user("s", "x" * 100_001) | {"role": "system"}, user("u", "Hi")), 400, "system prompt"),
        (page.post(user("u", "Hi"), user_id="bo"), 403, "can't act for"),
        (Page(page.http, agent_id, {"authorization": "Bearer sjt_x"}).post(), 401, "expired"),
    ]:
        assert response.status_code == status and cause in response.text, response.text
        assert response.headers["content-type"].startswith("text/plain")
    assert "owner can look up" in page.send(user("u", "FAIL 400"))[-1]["errorText"]

    page.send(user("v", "Hi"))
    api("PATCH", f"/agents/{agent_id}", profile={"budget": {"daily_usd": 1e-9}})
    assert page.post(user("w", "Hi")).status_code == 402
