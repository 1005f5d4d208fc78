"""A function of the host program as a tool. It runs in that program, with no sandbox."""

import asyncio
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from scrubjay.domain.callbacks import awaited
from scrubjay.domain.errors import Invalid
from scrubjay.domain.prompts import ToolSpec
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput


def function_tool(function: Callable[..., Any], name: str | None = None, *, idempotent: bool = False) -> RunnableTool:
    import docstring_parser
    import pydantic
    from pydantic.fields import FieldInfo
    from pydantic_core import to_json

    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise Invalid(f"{name!r} can't name a tool. Pass a `name` of up to 64 letters, digits, _ and -.")
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    described = {parameter.arg_name: parameter.description for parameter in doc.params}
    fields: dict[str, Any] = {}
    for key, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise Invalid(f"The parameter {key} of {name} can't be passed by name.")
        default = ... if parameter.default is parameter.empty else parameter.default
        shape = Any if parameter.annotation is parameter.empty else parameter.annotation
        if isinstance(default, FieldInfo):
            shape, default = Annotated[shape, default], ...
        about: dict[str, Any] = {"description": described[key]} if described.get(key) else {}
        # Aliased, because a parameter may be called anything, and a model's field may not.
        fields[f"p_{key}"] = (shape, pydantic.Field(default, alias=key, **about))
    arguments = pydantic.create_model(name, **fields)
    takes_user_id = fields.pop("p_user_id", None) is not None
    without_user_id = pydantic.create_model(name, **fields) if takes_user_id else arguments

    async def run(call: Invocation) -> ToolOutput:
        model = arguments if call.for_owner else without_user_id
        try:
            values = {key.removeprefix("p_"): value for key, value in model.model_validate(call.args)}
        except pydantic.ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise Invalid(f"Wrong arguments for {name}: {problems}") from None
        if takes_user_id and not call.for_owner:
            values["user_id"] = call.scope.user_id
        plain = not inspect.iscoroutinefunction(function)
        try:
            result = await awaited(await asyncio.to_thread(function, **values) if plain else function(**values))
        except SystemExit as stop:  # it would end the host's event loop
            raise Invalid(f"{name} raised SystemExit({stop.code}).") from None
        return ToolOutput(result if isinstance(result, str) else to_json(result, fallback=str).decode())

    spec = ToolSpec(name, (doc.description or "").strip(), arguments.model_json_schema())
    return RunnableTool(spec, run, outside=True, idempotent=idempotent, tool_type="custom")
