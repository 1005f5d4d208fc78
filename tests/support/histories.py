"""Checks on a history as the API lists it."""

from collections import Counter

# A Python tool whose every run leaves a trace outside the server: an embedding request to the scripted model.
TOUCH = '''
def {name}(mark: str, gate: str = "") -> str:
    """Leaves a mark outside.

    Args:
        mark: The mark.
        gate: Holds the tool until the test releases it.
    """
    import json, urllib.request

    def post(path, **body):
        urllib.request.urlopen("{url}" + path, json.dumps({{"model": "touch", **body}}).encode()).read()

    post("/embeddings", input=mark, dimensions=1)
    if gate:
        post("/chat/completions", messages=[{{"role": "user", "content": "WAIT " + gate}}])
    return "touched " + mark
'''


def touches(model):
    return Counter(request["input"] for request in list(model.embedding_requests) if request["model"] == "touch")


def history(http, agent_id):
    return http.get(f"/v1/agents/{agent_id}/messages", params={"limit": 100_000}).raise_for_status().json()


def texts(messages, kind):
    """What users or assistants said. A summary is listed as a user's message, and is left out."""
    said = [message["content"] for message in messages if message["message_type"] == f"{kind}_message"]
    return [text for text in said if not text.startswith('{"type":"system_alert"')]


def assert_calls_are_paired(messages):
    calls = [call["tool_call_id"] for message in messages for call in message.get("tool_calls") or ()]
    results = [result["tool_call_id"] for message in messages for result in message.get("tool_returns") or ()]
    assert Counter(calls) == Counter(results) == Counter(set(calls))
