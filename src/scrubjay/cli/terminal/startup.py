"""Puts a session in the right agent and conversation. The chat and `-p` both start here."""

from argparse import Namespace
from typing import Protocol

from scrubjay.cli.client import Json, segment
from scrubjay.cli.errors import UsageError
from scrubjay.cli.local_server import given_url
from scrubjay.cli.output import note
from scrubjay.cli.terminal.default_agent import (
    create_agent,
    declared_default,
    default_model,
    describe_model,
    resolve_local_default,
)
from scrubjay.cli.terminal.download import ask_before_download, fetch_model
from scrubjay.cli.terminal.session import DEFAULT, Session
from scrubjay.domain.startup import StartupTarget, resolve_startup_target


class Chooser(Protocol):
    def agent(self, pinned: list[Json], session: Session) -> Json | None:
        """None asks for a new agent."""

    def model(self, session: Session) -> Json: ...


class NoChooser:
    """Without a terminal: fails with the list of choices and the flag that selects one."""

    def agent(self, pinned: list[Json], session: Session) -> Json | None:
        agents = pinned or session.client.get("/v1/agents/", limit=10)
        lines = ["Choose an agent with --agent:", *(f"  {a['id']}  {a['name']}" for a in agents)] if agents else []
        if default_model(session.client):
            raise UsageError("\n".join([*lines, "Or make one with --new-agent."]))
        raise UsageError("\n".join([*lines, self._models(session)]))

    def model(self, session: Session) -> Json:
        raise UsageError(self._models(session))

    def _models(self, session: Session) -> str:
        handles = [f"  {model['handle']}" for model in listed_models(session)]
        return "\n".join(["The server has no default model. Make an agent with --new-agent --model MODEL:", *handles])


def listed_models(session: Session) -> list[Json]:
    if models := session.client.get("/v1/models/"):
        return list(models)
    raise UsageError("The server has no models. Run scrubjay setup, or name a model with --model.")


def open_session(options: Namespace, chooser: Chooser) -> Session:
    session = Session(options.url, options.permission_mode, options.allow, options.deny)
    _Startup(session, options, chooser).open()
    if options.model and options.model != session.model:
        session.override = resolve_local_default(session.client, describe_model(session.client, options.model))
    ask_before_download(session.client, session.model)  # or the first turn would start it unasked
    return session


def find_agent(session: Session, agent_id: str | None) -> Json | None:
    agent: Json | None = session.client.find(f"/v1/agents/{segment(agent_id)}") if agent_id else None
    return agent


def pinned_agents(session: Session) -> list[Json]:
    found = {pin: find_agent(session, pin) for pin in session.state.pins()}
    for pin in (pin for pin, agent in found.items() if agent is None):
        session.state.unpin(pin)
    return [agent for agent in found.values() if agent]


class _Startup:
    def __init__(self, session: Session, options: Namespace, chooser: Chooser) -> None:
        self._session, self._client, self._options, self._chooser = session, session.client, options, chooser
        self._last: Json | None = None
        self._pinned: list[Json] = []
        self._default: Json | None = None

    def open(self) -> None:
        agent = self._client.agent(self._options.agent) if self._options.agent else None
        if self._options.conversation:
            self._session.enter_conversation(self._options.conversation, agent)
        elif agent:
            _, folder = self._session.state.read()
            self._enter(agent, folder.get("conversation") if folder.get("agent") == agent["id"] else DEFAULT)
        else:
            self._open_target()

    def _open_target(self) -> None:
        target = self._resolve()
        if target.action == "create":
            # Before the lock, which a long download would keep from other terminals.
            if handle := self._options.model or (self._default and self._default["handle"]):
                fetch_model(self._client, handle)
            # Two first starts at once must end up with one agent: the second finds the first's.
            with self._session.state.lock:
                target = self._resolve()
                if target.action == "create":
                    self._create()
                    return
        if self._last and target.action == "resume":
            self._enter(self._last, target.conversation_id)
        elif target.action == "select" and (agent := self._chooser.agent(self._pinned, self._session)):
            self._enter(agent, None)
        else:
            self._create()

    def _resolve(self) -> StartupTarget:
        """Skips the requests that can't change the outcome."""
        session, force_new = self._session, self._options.new_agent
        user, folder = session.state.read()
        local = None if force_new else find_agent(session, folder.get("agent"))
        if folder.get("agent") and not (local or force_new):
            note(f"This folder's agent, {folder['agent']}, no longer exists.")
            with session.state.change() as (_, saved):
                saved.pop("agent", None)
        self._last = local or (None if force_new else find_agent(session, user.get("agent")))
        if self._last is None:
            self._pinned = [] if force_new else pinned_agents(session)
            # Another server's default agent may be there for its customers.
            if not (force_new or self._pinned or given_url(self._options.url)):
                self._last = declared_default(self._client)
            self._default = None if self._options.model else default_model(self._client)
        return resolve_startup_target(
            local_agent_id=folder.get("agent"),
            local_conversation_id=folder.get("conversation"),
            local_agent_exists=local is not None,
            global_agent_id=self._last["id"] if self._last else None,
            global_agent_exists=self._last is not None,
            merged_pinned_count=len(self._pinned),
            force_new=force_new,
            needs_model_picker=not (self._last or self._options.model or self._default),
        )

    def _create(self) -> None:
        given = self._options.model and describe_model(self._client, self._options.model)
        agent = create_agent(self._client, given or self._default or self._chooser.model(self._session))
        note(f"Made the agent {agent['name']}.")
        self._enter(agent, DEFAULT)

    def _enter(self, agent: Json, conversation_id: str | None) -> None:
        """With no conversation, the folder gets one of its own."""
        if self._options.new or conversation_id is None:
            self._session.enter_new(agent)
        elif conversation_id == DEFAULT:
            self._session.enter(agent)
        elif conversation := self._client.find(f"/v1/conversations/{segment(conversation_id)}"):
            self._session.enter(agent, conversation)
        else:
            note(f"This folder's conversation, {conversation_id}, no longer exists. Starting a new one.")
            self._session.enter_new(agent)
