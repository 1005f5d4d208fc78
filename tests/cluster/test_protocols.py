"""A client of MCP or of a web protocol may reach another node with each request."""

from concurrent.futures import ThreadPoolExecutor

from tests.frontends.wire import events, leave, text
from tests.support.waiting import wait_for


def test_an_mcp_session_is_opened_and_cancelled_on_another_node(pair, agent_on, model):
    one, two = pair
    path, session = f"/mcp?agent={agent_on(one)}", {}

    def send(node, method, params, **id):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
        return node.http.post(path, json=message, headers=session).raise_for_status()

    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "editor", "version": "1"}}
    session["mcp-session-id"] = send(one, "initialize", hello, id=1).headers["mcp-session-id"]
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(send, two, "tools/call", {"name": "ask", "arguments": {"message": "WAIT ever"}}, id=2)
        wait_for(lambda: model.requests)
        send(one, "notifications/cancelled", {"requestId": 2})
        assert asking.result().json()["result"]["content"][0]["text"] == "The turn was cancelled."


def test_a_page_resumes_on_another_node(pair, agent_on, model):
    one, two = pair
    path = f"/v1/agents/{agent_on(one)}/ai-sdk"
    message = {"role": "user", "parts": [{"type": "text", "text": "WAIT go\nSAY At last."}]}
    leave(one.http, path, {"id": "c", "message": message}, {})
    with two.http.stream("GET", f"{path}/c/stream") as response:
        model.release("go")
        response.read()
    assert text(events(response), "text-delta") == "At last."
