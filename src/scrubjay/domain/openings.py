"""The messages that a history can start with. Programs written for Letta count on their number and types."""

from scrubjay.domain.agents import Agent, base_tool_names
from scrubjay.domain.messages import Message, Reasoning, ToolCall, ToolResult, new_message
from scrubjay.domain.records import new_id, now
from scrubjay.domain.text import to_json


def opening_messages(agent: Agent) -> list[Message]:
    """A login event. An agent that speaks through `send_message` first gets an example of doing so."""
    login = to_json({"type": "login", "last_login": "Never (first login)", "time": now()})
    if not agent.uses_heartbeats or "send_message" not in base_tool_names(agent):
        return [new_message("user", login, agent_id=agent.id)]
    call = ToolCall(new_id("call")[:28], "send_message", to_json({"message": "I am ready."}))
    return [
        new_message("assistant", [Reasoning("The user sees only what I send."), call], agent_id=agent.id),
        new_message("tool", [ToolResult(call.id, "Sent.", name=call.name)], agent_id=agent.id),
        new_message("user", login, agent_id=agent.id),
    ]
