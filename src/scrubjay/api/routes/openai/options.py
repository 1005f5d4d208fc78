"""The settings that chat completions and Responses share, as the options of one turn."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.client_input import client_instructions
from scrubjay.api.routing import Call
from scrubjay.api.turns import Turn, context_for, for_caller
from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Value, fields_of
from scrubjay.domain.runs import TurnOptions
from scrubjay.letta.fields import Name
from scrubjay.letta.send import ClientTool

Tokens = Annotated[int, Meta(gt=0, lt=2**31)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]

IGNORED = "ignored_settings"

_LIMITS = ("stop", "logit_bias")
# Front ends send these to every model, whatever it takes, so a refusal would end the chat.
_SHARED = (
    *("temperature", "top_p", "top_k", "min_p"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty", "repetition_penalty"),
)
_PREFERENCES = (*_SHARED, "seed", "reasoning_effort", "verbosity")

# Fields that are not supported, each with the values that are harmless. An empty value always is.
_UNSUPPORTED: dict[str, Sequence[Any]] = {
    "n": [1],
    "modalities": [["text"]],
    **dict.fromkeys(("logprobs", "top_logprobs", "audio", "functions", "web_search_options"), ()),
    **dict.fromkeys(("prompt", "moderation", "max_tool_calls"), ()),
}


def refuse_unsupported(fields: Json) -> None:
    for name, harmless in _UNSUPPORTED.items():
        if fields.get(name) and fields[name] not in harmless:
            advice = "Send them as `tools`." if name == "functions" else "Leave it out."
            raise Invalid(f"{name} can't have that value for an agent. {advice}")


def checked_sampling(ctx: RunContext, options: TurnOptions) -> TurnOptions:
    """Refuses a limit on the reply that the model can't keep to, and notes the preferences that it has no use for."""
    names = [name for name in (*_LIMITS, *_PREFERENCES) if name in options.sampling]
    ignored = ctx.models.unsent(ctx.model, replace(ctx.model_settings, **options.sampling), names) if names else []
    if refused := [name for name in ignored if name in _LIMITS]:
        raise Invalid(f"The agent's model doesn't take {' or '.join(refused)}. Leave that out.")
    return replace(options, view={"openai": {**options.view["openai"], IGNORED: ignored}}) if ignored else options


async def with_checked_sampling(call: Call, turn: Turn) -> Turn:
    """An answer goes on with the paused turn's model, which has been checked."""
    if turn.messages[0].role == "approval" or not turn.options.sampling.keys() & {*_LIMITS, *_PREFERENCES}:
        return turn
    ctx = await context_for(call, for_caller(call, turn).request, turn.messages)
    return turn._replace(options=checked_sampling(ctx, turn.options))


class Function(ClientTool, frozen=True):
    strict: bool | None = None


def check_tool_type(kind: str) -> None:
    if kind != "function":
        raise Invalid(f"A tool of type {kind!r} can't be used here. Send functions, or give the agent such a tool.")


class TurnBody(Value, frozen=True, kw_only=True):
    model: Name
    user: str | None = None
    safety_identifier: str | None = None
    stream: bool | None = None
    metadata: Annotated[dict[str, Annotated[str, Meta(max_length=512)]], Meta(max_length=16)] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    repeat_penalty: Annotated[float, Meta(ge=0)] | None = None
    repetition_penalty: Annotated[float, Meta(ge=0)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None

    def _chosen(self, functions: Sequence[Function]) -> tuple[Sequence[Function], bool]:
        """The functions to offer, and whether one must be called."""
        match self.tool_choice:
            case None | "auto":
                return functions, False
            case "none":
                return (), False
            case "required":
                chosen = functions
            case {"type": "function", "function": {"name": name}} | {"type": "function", "name": name}:
                chosen = [each for each in functions if each.name == name]
            case _:
                raise Invalid("tool_choice is auto, none, required or one function.")
        if not chosen:
            raise Invalid("tool_choice asks for a function that is not in `tools`.")
        return chosen, True

    def turn_options(
        self, system: Sequence[str], functions: Sequence[Function], view: Json, **more: Any
    ) -> TurnOptions:
        """`more` are further fields of ModelSettings. `view` is what the response repeats of the request."""
        offered, required = self._chosen(functions)
        shared = fields_of(self, "parallel_tool_calls", *_SHARED)
        sampling = shared | more | {"strict": any(each.strict for each in offered) or None}
        return TurnOptions(
            stream_tokens=bool(self.stream),
            client_tools=tuple(each.spec() for each in offered),
            require_client_tool=required,
            client_instructions=client_instructions(system),
            sampling={name: value for name, value in sampling.items() if value is not None},
            view={"openai": {"model": self.model, "metadata": self.metadata or {}, **view}},
        )
