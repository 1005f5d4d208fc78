"""The user's Python callables, run around the parts of a turn."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from scrubjay.domain.callbacks import awaited
from scrubjay.domain.errors import Invalid, ScrubjayError

log = logging.getLogger(__name__)

HookName = Literal[
    "before_model_resolve",
    "bootstrap",
    "before_prompt_build",
    "before_tool_call",
    "after_tool_call",
    "before_compaction",
    "after_compaction",
    "agent_end",
    "message_received",
    "message_sending",
    "message_sent",
    "command",
    "server_start",
    "server_end",
]

# The argument that an answer replaces. The next hook sees the replacement, so it can't undo a redaction by accident.
_REPLACED: dict[HookName, tuple[str, type]] = {
    "bootstrap": ("files", dict),
    "before_tool_call": ("args", dict),
    "after_tool_call": ("result", str),
    "message_received": ("text", str),
    "message_sending": ("text", str),
}
_MAY_DROP = ("message_received", "message_sending")


def _unusable(name: HookName, result: object) -> str:
    if result is False and name == "before_tool_call":
        return "A before_tool_call hook blocked the call."
    return f"The {name} hook must return None or a {_REPLACED[name][1].__name__}, not {type(result).__name__}."


@dataclass(frozen=True, slots=True)
class Hook:
    """A named callable that is given only the arguments it takes."""

    reference: str
    function: Callable[..., Any]
    takes: frozenset[str] | None  # None: any keyword

    def __call__(self, **arguments: Any) -> Any:
        return self.function(**{k: v for k, v in arguments.items() if self.takes is None or k in self.takes})


@dataclass(frozen=True, slots=True)
class Hooks:
    callables: Mapping[HookName, Sequence[Callable[..., Any]]] = field(default_factory=dict)

    def __contains__(self, name: HookName) -> bool:
        return name in self.callables

    def __add__(self, other: "Hooks") -> "Hooks":
        mine, theirs = self.callables, other.callables
        return Hooks({name: (*mine.get(name, ()), *theirs.get(name, ())) for name in (*mine, *theirs)})

    async def call(self, name: HookName, /, **arguments: Any) -> Any:
        """Calls each hook in turn, plain or async, and returns the last answer that is not None.

        The texts that `before_prompt_build` hooks return are joined. A dropped message is "", and ends the chain.
        """
        answer: Any = None
        for hook in self.callables.get(name, ()):
            result = await awaited(hook(**arguments))
            if name in _MAY_DROP and (result is False or result == ""):
                return ""
            if name == "before_prompt_build":
                if isinstance(result, str):
                    answer = f"{answer}\n\n{result}" if answer else result
            elif name in _REPLACED and isinstance(result, _REPLACED[name][1]):
                answer = arguments[_REPLACED[name][0]] = result
            elif name not in _REPLACED:
                answer = answer if result is None else result
            elif result is not None and result is not True:
                # It was meant to block or to censor, so going on without it would let through what it held back.
                raise Invalid(_unusable(name, result))
        return answer

    async def call_or_refuse(self, name: HookName, /, **arguments: Any) -> Any:
        """Like `call`, before any run exists to record a failure: the caller is told which hook failed."""
        try:
            return await self.call(name, **arguments)
        except ScrubjayError:
            raise
        except Exception as error:  # the user's code can raise anything
            log.exception("A %s hook failed", name)
            raise Invalid(f"A {name} hook failed with {type(error).__name__}. The server's log has more.") from error
