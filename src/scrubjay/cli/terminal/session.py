"""The agent and conversation that a terminal is in."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path

from scrubjay.cli import local_server
from scrubjay.cli.client import Json, segment
from scrubjay.cli.errors import UsageError
from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.cli.terminal.local.seen import SeenFiles
from scrubjay.cli.terminal.local.tools import MAX_OUTPUT, ToolState
from scrubjay.cli.terminal.messages import CALL_TYPES, OpenCalls, ToolCall
from scrubjay.cli.terminal.state import State
from scrubjay.domain.home import home_folder
from scrubjay.domain.startup import SMALL_WINDOW

DEFAULT = "default"  # the agent's own history, in place of a conversation's id


def title_of(conversation: Json) -> str | None:
    return conversation.get("title") or conversation.get("summary")


class Session:
    agent: Json  # the conversation's owner
    speaker: Json  # the one that answers: the owner, or the target of a handoff
    conversation: Json

    def __init__(self, url: str | None, mode: str | None, allow: Iterable[str], deny: Iterable[str]) -> None:
        self.home, self.folder = home_folder(os.environ), Path.cwd()
        self.url = local_server.given_url(url)
        self.permissions = Permissions.load(self.folder, self.home, mode, list(allow), list(deny))
        self.client = local_server.connect(self.url)
        self.state = State(self.home, self.client.url if self.url else None, self.folder)
        self.permissions.grant(self.state.read()[1].get("allow", ()))
        self.tool_state, self.seen_files = ToolState(self.permissions), SeenFiles()
        self.last_news = ""  # what the conversation was last told of git's state
        self.is_letta = False  # the retired server, which has only Letta's routes and fields
        self.override: Json | None = None  # a model for this process's turns only: its handle and context_window

    @property
    def agent_id(self) -> str:
        return str(self.agent["id"])

    @property
    def conversation_id(self) -> str:
        return str(self.conversation["id"])

    @property
    def path(self) -> str:
        return f"/v1/conversations/{segment(self.conversation_id)}"

    @property
    def route_params(self) -> Json:
        """The default conversation's routes also need the agent's id."""
        return {"agent_id": self.agent_id} if self.conversation_id == DEFAULT else {}

    @property
    def conversation_model(self) -> str | None:
        """The conversation's own model, which doesn't apply after a handoff."""
        return self.conversation.get("model") if self.speaker["id"] == self.agent_id else None

    @property
    def model(self) -> str:
        chosen = self.override["handle"] if self.override else self.conversation_model
        return str(chosen or self.speaker.get("model") or self.speaker["llm_config"]["model"])

    @property
    def context_window(self) -> int:
        return int((self.override or self.speaker["llm_config"]).get("context_window") or 0)

    @property
    def small_model(self) -> bool:
        return 0 < self.context_window <= SMALL_WINDOW

    @property
    def max_output(self) -> int:
        """Bytes of a command's output. The server would cut the end off more than the window has room for."""
        return min(MAX_OUTPUT, self.context_window // 2 or MAX_OUTPUT)

    def for_subtask(self, task: str) -> "Session":
        """A copy in a new conversation of the speaker's, which the folder doesn't remember."""
        fields = {"summary": f"Task: {' '.join(task.split())[:74]}", "model": self.conversation_model}
        session = copy(self)
        session.agent, session.seen_files, session.last_news = self.speaker, SeenFiles(), ""
        session.conversation = self.client.post("/v1/conversations/", fields, agent_id=self.speaker["id"])
        return session

    def enter(self, agent: Json, conversation: Json | None = None) -> None:
        if conversation and (audience := conversation.get("audience", "owner")) != "owner":
            raise UsageError(f"{conversation['id']} is the conversation of {audience}. The terminal is the owner's.")
        self.agent, self.conversation = agent, conversation or {"id": DEFAULT}
        self.forget_sent_files()
        self.state.remember(self.agent_id, self.conversation_id)
        self.find_speaker()

    def find_speaker(self) -> None:
        """Letta's servers have no handoffs, and no such route."""
        navigation = self.client.find(f"{self.path}/navigation", **self.route_params)
        self.is_letta, active = navigation is None, (navigation or {}).get("active_agent_id")
        other = active and active != self.agent_id and self.client.find(f"/v1/agents/{segment(active)}")
        self.speaker = other or self.agent

    def change_speaker(self, fields: Json) -> None:
        self.speaker = self.client.patch(f"/v1/agents/{self.speaker['id']}", fields)
        if self.speaker["id"] == self.agent_id:
            self.agent = self.speaker

    def enter_new(self, agent: Json) -> None:
        self.enter(agent, self.client.post("/v1/conversations/", {}, agent_id=agent["id"]))

    def enter_conversation(self, conversation_id: str, agent: Json | None) -> None:
        if conversation_id == DEFAULT:
            if agent is None:
                raise UsageError("--conversation default needs --agent.")
            self.enter(agent)
            return
        conversation = self.client.get(f"/v1/conversations/{segment(conversation_id)}")
        if agent and agent["id"] != conversation["agent_id"]:
            raise UsageError(f"{conversation_id} belongs to {conversation['agent_id']}, not to {agent['name']}.")
        self.enter(agent or self.client.agent(conversation["agent_id"]), conversation)

    def forget_sent_files(self) -> None:
        """After the window is emptied or summarised, the agent no longer has git's state or the files that it read."""
        self.seen_files.clear()
        self.last_news = ""

    def claim(self) -> AbstractContextManager[bool]:
        """Held through a turn, so that no other terminal takes its tool calls for abandoned ones."""
        return self.state.claim(f"{self.agent_id} {self.conversation_id}")

    def reconnect(self, start: bool) -> None:
        """The home folder's server may have come back on another port."""
        if self.url is None:
            server = local_server.running(self.home) or (local_server.start(self.home) if start else None)
            if server:
                self.client = server.client()

    def name_conversation(self, name: str) -> None:
        self.conversation = self.client.patch(self.path, {"summary": " ".join(name.split())[:80]})

    def ensure_title(self, first_words: str) -> None:
        """Letta's servers don't title conversations by themselves."""
        if self.is_letta and self.conversation_id != DEFAULT and not self.conversation.get("summary"):
            self.name_conversation(first_words)

    def history(self, limit: int) -> list[Json]:
        """The newest messages, oldest first."""
        query = {"limit": limit, "include_handoff_messages": True, "include_image_data": False}
        if self.conversation_id == DEFAULT:
            return list(self.client.get(f"/v1/agents/{self.agent_id}/messages", conversation_id=DEFAULT, **query))
        return list(reversed(self.client.get(f"{self.path}/messages", order="desc", **query)))

    def pending_calls(self) -> list[ToolCall]:
        calls = OpenCalls()
        for message in self.history(20):
            if message["message_type"] in CALL_TYPES:
                calls.add(message)
            elif message["message_type"] == "tool_return_message":
                calls.close(message)
            elif message["message_type"] == "approval_response_message":
                calls = OpenCalls()
        return calls.awaiting_answer()

    def whole_history(self) -> list[Json]:
        if self.conversation_id == DEFAULT:
            return list(self.client.pages(f"/v1/agents/{self.agent_id}/messages", conversation_id=DEFAULT, order="asc"))
        return list(self.client.pages(f"{self.path}/messages", order="asc"))

    def active_run(self) -> str | None:
        """The oldest unfinished run of this conversation that can be followed."""
        runs = self.client.get("/v1/runs/", agent_id=self.agent_id, active=True, background=True, order="asc")
        return next(
            (run["id"] for run in runs if (run.get("conversation_id") or DEFAULT) == self.conversation_id), None
        )

    def blocks(self) -> list[Json]:
        return list(self.client.pages(f"/v1/agents/{self.speaker['id']}/core-memory/blocks"))

    def allow_always(self, rule: str) -> None:
        self.permissions.grant([rule])
        with self.state.change() as (_, folder):
            folder["allow"] = [*folder.get("allow", ()), rule]
