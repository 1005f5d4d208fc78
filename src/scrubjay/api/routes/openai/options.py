"""The settings that chat completions and Responses share, as the options of one turn."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Value, fields_of
from scrubjay.domain.runs import TurnOptions
from scrubjay.letta.fields import Name
from scrubjay.letta.send import MAX_INSTRUCTIONS, ClientTool

Tokens = Annotated[int, Meta(gt=0, lt=2**31)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]

# Fields that can have no effect here, and the values with which they ask for none. Empty ones never do.
_UNSUPPORTED: dict[str, Sequence[Any]] = {
    "n": [1],
    "modalities": [["text"]],
    **dict.fromkeys(("logprobs", "top_logprobs", "logit_bias", "audio", "functions", "web_search_options"), ()),
    **dict.fromkeys(("prompt", "moderation", "max_tool_calls", "top_k", "min_p"), ()),
}


def refuse_unsupported(fields: Json) -> None:
    for name, harmless in _UNSUPPORTED.items():
        if fields.get(name) and fields[name] not in harmless:
            raise Invalid(f"{name} can't be set so for an agent. Leave it out.")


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
        if len(instructions := "\n\n".join(filter(None, system))) > MAX_INSTRUCTIONS:
            raise Invalid(f"The system prompt may have at most {MAX_INSTRUCTIONS:,} characters.")
        offered, required = self._chosen(functions)
        shared = fields_of(self, "parallel_tool_calls", "temperature", "top_p", "presence_penalty", "frequency_penalty")
        sampling = shared | more | {"strict": any(each.strict for each in offered) or None}
        return TurnOptions(
            stream_tokens=bool(self.stream),
            client_tools=tuple(each.spec() for each in offered),
            require_client_tool=required,
            client_instructions=instructions,
            sampling={name: value for name, value in sampling.items() if value is not None},
            view={"openai": {"model": self.model, "metadata": self.metadata or {}, **view}},
        )
