"""Reading the event streams of web front ends."""

import base64
import json

INSERT = 'CALL archival_memory_insert {"content": "Tea."}'
NOTE = base64.b64encode(b"The gate code is 7741.").decode()


def events(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/event-stream")
    lines = (line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: "))
    return [json.loads(line) for line in lines if line != "[DONE]"]


def kinds(stream):
    """The types, with a run of the same one given once."""
    types = [event["type"] for event in stream]
    return [kind for kind, before in zip(types, [None, *types], strict=False) if kind != before]


def only(stream, kind):
    [event] = [event for event in stream if event["type"] == kind]
    return event


def text(stream, kind):
    return "".join(event["delta"] for event in stream if event["type"] == kind)


def leave(http, path, body, headers):
    """Sends a request, and goes away as soon as it is accepted."""
    with http.stream("POST", path, json=body, headers=headers) as response:
        assert response.status_code == 200, response.read()
