import uuid

import openai
import pytest


@pytest.fixture
def connect(server, model):
    def make(key="none", **options):
        url = f"{server.url}/openai/v1"
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True, **options)

    return make


@pytest.fixture
def ai(connect):
    """OpenAI's client, which checks every reply against its types."""
    with connect() as client:
        yield client


@pytest.fixture
def agent(new_agent):
    return new_agent(name=f"agent {uuid.uuid4().hex[:8]}")


@pytest.fixture
def seen(model):
    """The texts of the model's last request, after the system message."""
    return lambda: [message["content"] for message in model.requests[-1]["messages"][1:]]


@pytest.fixture
def stored(http):
    """The texts of each of an agent's conversations, sorted."""

    def read(agent_id):
        found = []
        for conversation in http.get("/v1/conversations/", params={"agent_id": agent_id}).json():
            listed = http.get(f"/v1/conversations/{conversation['id']}/messages", params={"order": "asc"}).json()
            found.append([m["content"] for m in listed if m["message_type"] in ("user_message", "assistant_message")])
        return sorted(found)

    return read
