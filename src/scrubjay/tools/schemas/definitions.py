"""Works out a Python tool's name, description and parameters from what its author gave."""

import re

from scrubjay.domain.errors import Invalid
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.tools.schemas.annotations import read_docstring
from scrubjay.tools.schemas.json_schema import check_parameters, plain_parameters
from scrubjay.tools.schemas.source import find_function, parameters_of, parse_source


def _check_name(name: object) -> str:
    if isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    raise Invalid(f"A tool's name is 1 to 64 ASCII letters, digits, '_' or '-', as providers require, not {name!r}.")


def define(
    source: str, json_schema: Json | None = None, args_json_schema: Json | None = None, original_name: str | None = None
) -> ToolSpec:
    """`json_schema` is taken as it is. Without it, parameters come from `args_json_schema`, else from the source."""
    tree = parse_source(source)
    function = find_function(tree, (json_schema or {}).get("name"), original_name)
    name, (description, _) = function.name, read_docstring(function)
    from_args = plain_parameters(args_json_schema, "args_json_schema") if args_json_schema else None
    if json_schema:
        name, description = json_schema.get("name", name), json_schema.get("description") or description
        if not isinstance(description, str):
            raise Invalid("json_schema.description must be a string.")
        if "properties" in json_schema and "parameters" not in json_schema:
            raise Invalid("json_schema needs the form {name, description, parameters}, with properties in parameters.")
        parameters = check_parameters(json_schema.get("parameters") or {}, "json_schema.parameters")
    elif from_args:
        description = description or from_args.get("description", "")
        parameters = {key: value for key, value in from_args.items() if key not in ("title", "description")}
    else:
        parameters = parameters_of(tree, function)
    return ToolSpec(_check_name(name), description, parameters)
