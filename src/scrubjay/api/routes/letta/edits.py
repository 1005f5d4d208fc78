"""Edits to a stored message or passage."""

from scrubjay.api.routes.letta.archives import shown_passages
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import Json, Value
from scrubjay.engine.message_edits import Editable, edit_message
from scrubjay.letta.fields import AgentId, MessageId, Names, given
from scrubjay.letta.memory import PassageJson
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import message_json
from scrubjay.memory import passages
from scrubjay.store.agents import AGENTS

router = Router("/v1/agents/{agent_id}")


class EditedText(Value, frozen=True):
    text: str


class MessageUpdate(Value, frozen=True):
    message_type: Editable
    content: str | list[EditedText] | None = None
    reasoning: str | None = None


class PassageUpdate(Value, frozen=True):
    text: str | None = None
    tags: Names | None = None
    metadata: Json | None = None
    expected_text: str | None = None  # the text that the client edited


@router.patch("/messages/{message_id}", users=True)
async def update_message(call: Call, agent_id: AgentId, message_id: MessageId, body: MessageUpdate) -> MessageJson:
    """Replaces its text, in every conversation that holds it."""
    name = "reasoning" if body.message_type == "reasoning_message" else "content"
    content = getattr(body, name) or ""
    text = content if isinstance(content, str) else "\n".join(part.text for part in content)
    if not text.strip():
        raise Malformed(f"Give the new text in `{name}`. To erase a message, use POST /v1/forget.")
    edited = await edit_message(call.store, agent_id, message_id, body.message_type, text)
    return next(shown for shown in message_json(edited) if shown["message_type"] == body.message_type)


@router.patch("/archival-memory/{memory_id}", users=True)
async def update_own_passage(call: Call, agent_id: str, memory_id: str, body: PassageUpdate) -> list[PassageJson]:
    """It keeps its id and its date."""
    await AGENTS.get(call.store, agent_id)
    scope, by_operator = call.scope(agent_id), call.audience is None
    changes = given(body, "text", "tags", "metadata")
    edited = await passages.edit(
        call.store, scope, agent_id, memory_id, changes, by_operator=by_operator, expected_text=body.expected_text
    )
    return list((await shown_passages(call, [edited])).values())
