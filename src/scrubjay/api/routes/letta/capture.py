"""Exchanges that a program had with a model of its own, given to an agent to remember."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from msgspec import Meta

from scrubjay.api.routing import Call, Router
from scrubjay.api.turns import Turn, for_caller
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import Value
from scrubjay.domain.runs import ContextRequest, TurnOptions
from scrubjay.engine.runs.inbox import new_run
from scrubjay.letta.fields import AgentId, Name, given
from scrubjay.store import groups, run_filters
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page
from scrubjay.store.run_filters import RunFilter
from scrubjay.store.runs import RUNS

router = Router("/v1/agents")


class CapturedPart(Value, frozen=True):
    text: str = ""


class CapturedMessage(Value, frozen=True):
    role: str = ""
    content: str | list[CapturedPart] | None = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content if part.text)


class Capture(Value, frozen=True):
    request_messages: Annotated[list[CapturedMessage], Meta(max_length=100)]
    response_dict: CapturedMessage
    provider: Name | None = None
    model: Name | None = None


class CaptureResultJson(TypedDict):
    success: bool
    messages_created: int
    run_ids: Sequence[str]


@router.post("/{agent_id}/messages/capture", users=True)
async def capture_messages(call: Call, agent_id: AgentId, body: Capture) -> CaptureResultJson:
    """Stores the text of the user's messages and of the reply, as a finished run. No model is called.

    `run_ids` are the sleep-time passes that are under way afterwards.
    """
    agent = await AGENTS.get(call.store, agent_id)
    said = [new_message("user", each.text) for each in body.request_messages if each.role == "user"]
    messages = [each for each in (*said, new_message("assistant", body.response_dict.text)) if each.text.strip()]
    if not messages:
        raise Invalid("There is nothing to capture: neither a user's message nor the reply has any text.")
    options = TurnOptions(metadata={"captured": given(body, "provider", "model")})
    turn = for_caller(call, Turn(ContextRequest(agent.id), messages, options))
    new = new_run(turn.request, turn.messages, turn.options, None, turn.key)
    run = await call.store.write(lambda tx: call.node.recorder.record(tx, new))
    passes = []
    if (group := await groups.sleeptime_of(call.store, agent.id)) and group.agent_ids:
        wanted = RunFilter(group.agent_ids, unfinished=True, audience=run.request.audience)
        passes = await RUNS.page(call.store, Page(), run_filters.runs_where(wanted))
    created = len(messages) if run.id == new.id else 0
    return {"success": True, "messages_created": created, "run_ids": [each.id for each in passes]}
