"""The user's Python callables, run around the parts of a turn."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

HookName = Literal[
    "before_model_resolve",
    "bootstrap",
    "before_prompt_build",  # (ctx, message): text returned is put before the user's message
    "before_tool_call",  # (ctx, name, args): a dict returned replaces the arguments; raising blocks the call
    "after_tool_call",  # (ctx, name, args, result): text returned replaces the result
    "before_compaction",  # (ctx)
    "after_compaction",  # (ctx, summary)
    "agent_end",  # (ctx, run)
    "message_received",
    "message_sending",
    "message_sent",
    "server_start",
    "server_end",
]


@dataclass(frozen=True, slots=True)
class Hooks:
    callables: Mapping[HookName, Sequence[Callable[..., Any]]] = field(default_factory=dict)

    def __contains__(self, name: HookName) -> bool:
        return name in self.callables

    async def call(self, name: HookName, /, **arguments: Any) -> Any:
        """Calls each hook in turn, plain or async, and returns the last answer that is not None."""
        answer = None
        for hook in self.callables.get(name, ()):
            result = hook(**arguments)
            result = await result if inspect.isawaitable(result) else result
            answer = answer if result is None else result
        return answer
