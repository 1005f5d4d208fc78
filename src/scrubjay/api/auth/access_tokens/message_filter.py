"""Messages, events and runs as an access token sees them.

No token sees system messages or why something failed. Without `read_agent` it also sees nothing that can quote the
agent's prompt or memory. Records are filtered before they are given a wire shape, so no display option bypasses this.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate

from msgspec.structs import replace

from scrubjay.context.policy import GROUPS, LOAD_SKILL
from scrubjay.domain.attachments import READ_ATTACHMENT
from scrubjay.domain.events import DeltaEvent, Event, Finished, aspects
from scrubjay.domain.keys import AccessToken
from scrubjay.domain.messages import Message, Part, Reasoning, ToolCall, ToolResult
from scrubjay.domain.runs import Run

TOOL_FAILED = "The tool call failed."
HIDDEN = "This result is not shown without read_agent."
RUN_FAILED = "The turn failed. The server's owner can look up the cause."

# The built-in tools whose arguments and results hold memory, files, skills or other agents' words.
_OPEN_GROUPS = ("group:web", "group:messaging")
_PRIVATE = [LOAD_SKILL, READ_ATTACHMENT]
_PRIVATE += [name for group, names in GROUPS.items() if group not in _OPEN_GROUPS for name in names]
_is_private = re.compile("|".join(map(translate, _PRIVATE))).match


@dataclass(frozen=True, slots=True)
class MessageFilter:
    token: AccessToken

    def _reads(self, agent_id: str) -> bool:
        """After a handoff, a conversation holds the messages of agents that the token may not name."""
        return self.token.allows(agent_id, "read_agent")

    def _part(self, message: Message, part: Part) -> Part | None:
        reads = self._reads(message.agent_id)
        if isinstance(part, Reasoning):
            return part if reads else None
        if isinstance(part, ToolCall) and not reads and _is_private(part.name):
            decides = part.id in message.awaiting and self.token.allows(message.agent_id, "approve")
            return part if decides or part.id in message.client_calls else replace(part, arguments="{}")
        if isinstance(part, ToolResult):
            if not part.ok:
                return ToolResult(part.call_id, TOOL_FAILED, False, part.name)
            if not reads and _is_private(part.name):
                return ToolResult(part.call_id, HIDDEN, True, part.name)
            return replace(part, stdout=None, stderr=None)
        return part

    def message(self, message: Message) -> Message | None:
        if message.role == "system" and message.origin != "move":
            return None
        instructs = message.origin == "handoff" and message.role == "user"  # an emit or flush message is a reply
        if (message.role == "summary" or instructs) and not self._reads(message.agent_id):
            return None
        parts = tuple(shown for part in message.parts if (shown := self._part(message, part)) is not None)
        by = message.decided_by
        if by and by.id != self.token.id:  # keys' names and people's ids are not for a page
            by = replace(by, id=None)
        return replace(message, parts=parts, decided_by=by)

    def messages(self, messages: Iterable[Message]) -> list[Message]:
        return [shown for message in messages if (shown := self.message(message))]

    def _event(self, event: Event) -> Event | None:
        if isinstance(event, Finished):
            return Finished(self.run(event.run))
        if isinstance(event, DeltaEvent):
            return event if event.delta.kind == "text" or self._reads(event.agent_id) else None
        message = self.message(event.message)
        if message is None or event.aspect not in aspects(message):
            return None
        # Calls whose deltas were held back are sent whole.
        streamed = event.streamed and (event.aspect == "text" or self._reads(message.agent_id))
        return replace(event, message=message, streamed=streamed)

    def events(self, events: Iterable[Event]) -> list[Event]:
        return [shown for event in events if (shown := self._event(event))]

    @staticmethod
    def run(run: Run) -> Run:
        return replace(run, error=replace(run.error, message=RUN_FAILED)) if run.error and not run.error.budget else run
