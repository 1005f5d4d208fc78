"""The real JavaScript clients, with an access token."""

import json
from pathlib import Path

import pytest

from tests.clients.node import needs_node, run_node

SCRIPT = Path(__file__).with_name("pages.mjs")
RIGHTS = ("read_messages", "write_messages", "read_agent", "approve")
SEEN = {
    "aiSdk": {
        "turn": ["output-available", "Hm.", "No tea."],
        "withdrawn": ["Let me see. ", "Yes."],
        "regenerated": 4,
        "clientTool": ["output-available", "done: Oslo"],
        "denied": ["output-denied", "Fine."],
        "approved": ["output-available", "output-available", "Both."],
        "located": 2,
        "file": ["output-available", "file", "Sent."],
        "resumed": ["output-available", "At last."],
        "stopped": ["output-available"],
        "handoff": ["output-available", "data-handoff", "Hi."],
        "sameAfterReload": True,
        "read": ["step-start", "echo: Hello"],
        "errors": ["The message is empty."],
    },
    "agUi": {
        "turn": ["assistant", "tool", "reasoning", "No tea."],
        "withdrawn": ["Yes.", "reasoning"],
        "regenerated": 2,
        "clientTool": ["assistant", "tool", "done: Oslo"],
        "approved": ["assistant", "tool", "Saved."],
        "file": "b.txt",
        "resumed": ["assistant", "tool", "At last."],
        "stopped": "cancelled",
        "handoff": ["assistant", "tool", "activity", "Hi."],
        "sameAfterReload": True,
        "failed": "llm_bad_request",
        "refused": [422, "The message is empty."],
    },
}


@pytest.fixture
def server(start_server):
    """One that has yet to learn that its model reasons without an opening tag."""
    return start_server()


@needs_node
@pytest.mark.parametrize("client", SEEN)
def test_a_page(server, agent_id, token_for, tmp_path, client):
    headers = json.dumps(token_for(agent_id, *RIGHTS))
    assert run_node(SCRIPT, tmp_path, client, f"{server.url}/v1/agents/{agent_id}", headers) == SEEN[client]
