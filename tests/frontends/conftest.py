import pytest

from tests.support.server import MODEL, Server

ORIGIN = "https://shop.example"


@pytest.fixture(scope="package")
def server(tmp_path_factory, model_server):
    """Not the common one, as a server learns from these tests that its model reasons."""
    with Server(tmp_path_factory.mktemp("home"), model_server.url) as server:
        yield server


@pytest.fixture
def token_for(api):
    """The headers of a page whose token has these rights."""

    def make(agent_id, *access, user_id="ada", origin=ORIGIN):
        policy = [{"type": "agent", "id": agent_id, "access": access or ["read_messages", "write_messages"]}]
        token = api("POST", "/client-side-access-tokens", hostname=origin, policy=policy, user_id=user_id)["token"]
        return {"authorization": f"Bearer {token}", "origin": origin}

    return make


@pytest.fixture
def agent_id(api):
    """Its `archival_memory_insert` waits for approval, and it can hand over to another agent with `pass_on`."""
    made = api(
        "POST",
        "/agents/",
        model=MODEL,
        memory_blocks=[{"label": "human", "value": ""}, {"label": "policy", "value": "Refunds take a week."}],
        tools=["send_file", "archival_memory_insert"],
        tool_rules=[{"type": "requires_approval", "tool_name": "archival_memory_insert"}],
    )["id"]
    expert = api("POST", "/agents/", model=MODEL, name="expert")["id"]
    api("POST", f"/agents/{made}/navigation", to=expert, name="pass_on", description="Pass on.", emit_message="Hi.")
    return made
