"""The pickers for agents, models and conversations."""

from itertools import islice

from scrubjay.cli.client import Json
from scrubjay.cli.output import local_time
from scrubjay.cli.terminal.chat.pickers import Row, pick
from scrubjay.cli.terminal.session import DEFAULT, Session, title_of
from scrubjay.cli.terminal.startup import listed_models

NEW_AGENT: Json = {}

_MAX_ROWS = 500


def pick_agent(session: Session, pinned: list[Json], current: str = "") -> Json | None:
    """Pinned agents come first. May return NEW_AGENT."""
    pins = {agent["id"] for agent in pinned}
    others = (agent for agent in islice(session.client.pages("/v1/agents/"), _MAX_ROWS) if agent["id"] not in pins)
    agents = [*pinned, *others]
    if not agents:
        return NEW_AGENT
    rows = [Row(a["name"], f"{'pinned · ' if a['id'] in pins else ''}{a.get('model') or ''}") for a in agents]
    options = [*zip(rows, agents, strict=True), (Row("+ New agent"), NEW_AGENT)]
    return pick("Agents", options, _position(agents, "id", current))


def pick_model(session: Session, current: str = "") -> Json | None:
    models = listed_models(session)
    options = [
        (Row(m["handle"], f"{m['context_window']:,} tokens" if m.get("context_window") else ""), m) for m in models
    ]
    return pick("Models", options, _position(models, "handle", current))


def pick_conversation(session: Session) -> Json | None:
    owners = session.client.pages("/v1/conversations/", agent_id=session.agent_id, owner_only=True)
    found = list(islice(owners, _MAX_ROWS))
    found.sort(key=_last_used, reverse=True)
    options = [(Row(title_of(item) or "(untitled)", local_time(_last_used(item))), item) for item in found]
    options.append((Row("The agent's main conversation"), {"id": DEFAULT}))
    return pick("Conversations", options, _position([item for _, item in options], "id", session.conversation_id))


class InteractiveChooser:
    """Asks for the agent or model at start-up. Backing out ends the program, as Ctrl-C does."""

    def agent(self, pinned: list[Json], session: Session) -> Json | None:
        return _chosen(pick_agent(session, pinned)) or None

    def model(self, session: Session) -> Json:
        return _chosen(pick_model(session))


def _chosen(choice: Json | None) -> Json:
    if choice is None:
        raise KeyboardInterrupt
    return choice


def _last_used(conversation: Json) -> str:
    return conversation.get("last_message_at") or conversation.get("created_at") or ""


def _position(items: list[Json], key: str, value: str) -> int:
    return next((index for index, item in enumerate(items) if item[key] == value), 0)
