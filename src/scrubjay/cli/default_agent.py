"""The agent that a first start makes."""

from scrubjay.cli.client import Client, Json
from scrubjay.cli.session import SMALL_WINDOW

_NAME = "jay"
_PERSONA = "I am {name}, an assistant in the user's terminal. I am direct and brief, and I say so when I don't know."
# A small model reads a few dozen tokens a second on a CPU, and is easily confused by a choice of tools.
_SHORT_SYSTEM = (
    "You are a helpful assistant with a memory, shown below. When the user tells you a fact about themselves, "
    'save it with core_memory_append, label "human". Answer questions from your memory, briefly.'
)


def default_model(client: Client) -> Json | None:
    """The server's choice, as `handle` and `context_window`. Letta's server makes none."""
    model: Json | None = client.find("/v1/models/default")
    return model if model and model.get("handle") else None


def describe_model(client: Client, handle: str) -> Json:
    """A handle that the server doesn't list may still work, so it is the server that refuses one."""
    return next((model for model in client.get("/v1/models/") if model["handle"] == handle), {"handle": handle})


def create_agent(client: Client, model: Json, name: str | None = None) -> Json:
    name = name or _free_name(client)
    body: Json = {
        "name": name,
        "model": model["handle"],
        "memory_blocks": [{"label": "human", "value": ""}, {"label": "persona", "value": _PERSONA.format(name=name)}],
    }
    if 0 < (model.get("context_window") or 0) <= SMALL_WINDOW:
        body |= {"system": _SHORT_SYSTEM, "include_base_tools": False, "tools": ["core_memory_append"]}
    agent: Json = client.post("/v1/agents/", body)
    return agent


def _free_name(client: Client) -> str:
    taken = {agent["name"].casefold() for agent in client.pages("/v1/agents/", query_text=_NAME)}
    names = (_NAME if number == 1 else f"{_NAME}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
