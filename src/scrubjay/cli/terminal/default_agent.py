"""The assistants that the terminal makes, and their models."""

from contextlib import suppress

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.startup import FIRST_NAME, PERSONA


def default_model(client: Client) -> Json | None:
    """The server's choice, as `handle` and `context_window`. Letta's server makes none."""
    model: Json | None = client.find("/v1/models/default")
    return model if model and model.get("handle") else None


def declared_default(client: Client) -> Json | None:
    """The config's default agent. Only an admin is told which that is."""
    agent: Json | None = None
    with suppress(ApiError):
        status = client.get("/v1/config/status")
        if agent_id := status["agents"].get(status["default_agent"]):
            agent = client.get(f"/v1/agents/{segment(agent_id)}")
    return agent


def describe_model(client: Client, handle: str) -> Json:
    """A handle that the server doesn't list may still work, so it is the server that refuses one."""
    return next((model for model in client.get("/v1/models/") if model["handle"] == handle), {"handle": handle})


def resolve_local_default(client: Client, model: Json) -> Json:
    """Which model `local/default` stands for, and so its window, is known only once one is fetched."""
    if model["handle"] != "local/default":
        return model
    fetch_model(client, model["handle"])
    return describe_model(client, model["handle"])


def create_agent(client: Client, model: Json, name: str | None = None) -> Json:
    model = resolve_local_default(client, model)
    name = name or _free_name(client)
    blocks = [{"label": "human", "value": ""}, {"label": "persona", "value": PERSONA.format(name=name)}]
    body = {"name": name, "model": model["handle"], "memory_blocks": blocks, "profile": {"assistant": True}}
    agent: Json = client.post("/v1/agents/", body)
    return agent


def _free_name(client: Client) -> str:
    taken = {agent["name"].casefold() for agent in client.pages("/v1/agents/", query_text=FIRST_NAME)}
    names = (FIRST_NAME if number == 1 else f"{FIRST_NAME}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
