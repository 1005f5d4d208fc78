"""Finds a Python tool's function and parameters in its syntax tree. The source is never run."""

import ast
import warnings

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import Json
from scrubjay.tools.schemas.annotations import TypeReader, read_docstring

MAX_SOURCE_CHARS = 256_000
INJECTED = ("self", "agent_state", "agent_id")

Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse_source(source: str) -> ast.Module:
    if len(source) > MAX_SOURCE_CHARS:
        raise TooLarge(f"The source code has {len(source)} characters, and the limit is {MAX_SOURCE_CHARS}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.removeprefix("\ufeff"))
    except SyntaxError as error:
        raise Invalid(f"The source code doesn't parse: {error.msg} (line {error.lineno}).") from None
    except (ValueError, RecursionError, MemoryError):
        raise Invalid("The source code doesn't parse: it is nested too deeply, or is not text.") from None


def find_function(tree: ast.Module, *names: str | None) -> Function:
    """The function with the first of the names that one has, else the last."""
    functions = [node for node in tree.body if isinstance(node, Function)]
    if not functions:
        raise Invalid("The source code defines no function at its top level. The last function is the tool.")
    return next((each for name in names for each in reversed(functions) if each.name == name), functions[-1])


def _parameters(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    args = function.args
    positional = args.posonlyargs + args.args
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults + args.kw_defaults
    pairs = zip(positional + args.kwonlyargs, defaults, strict=True)
    return [(arg, default) for arg, default in pairs if arg.arg not in INJECTED]


def parameters_of(tree: ast.Module, function: Function) -> Json:
    _, notes = read_docstring(function)
    fields = []
    for arg, default in _parameters(function):
        if arg.annotation is None and default is None:
            raise Invalid(f"The parameter {arg.arg} of {function.name} needs a type annotation.")
        fields.append((arg.arg, arg.annotation, default))
    try:
        return TypeReader(tree).parameters(fields, notes)
    except RecursionError:
        raise Invalid(f"The types of {function.name}'s parameters are nested too deeply.") from None
