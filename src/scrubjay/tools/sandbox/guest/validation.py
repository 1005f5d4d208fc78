"""Checks a model's arguments against a JSON Schema that the tool's author gave.

It runs in the sandbox, because a schema's patterns and references can take any amount of time.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .arguments import ArgumentError, Json

if TYPE_CHECKING:
    from jsonschema import TypeChecker, ValidationError

_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
_MAX_PASSES = 40  # each reaches one level deeper


def _is_draft7(node: Any) -> bool:
    """Later drafts have no list of schemas under `items`."""
    if isinstance(node, dict):
        old = isinstance(node.get("items"), list) or "draft-0" in str(node.get("$schema", ""))
        return old or any(map(_is_draft7, node.values()))
    return isinstance(node, list) and any(map(_is_draft7, node))


def _coerce(arguments: Json, error: "ValidationError", types: "TypeChecker") -> bool:
    """Corrects one of the mistakes that `bind` accepts too: a stray null, a quoted value or an unquoted text."""
    path, given = list(error.absolute_path), error.instance
    holder: Any = arguments
    with suppress(LookupError, TypeError, ValueError):  # corrected already, or not correctable
        for key in path[:-1]:
            holder = holder[key]
        if path and holder[path[-1]] is given:
            if given is None and isinstance(holder, dict):
                del holder[path[-1]]
                return True
            wanted = error.validator_value if error.validator == "type" else None
            kinds = [wanted] if isinstance(wanted, str) else wanted if isinstance(wanted, list) else []
            if "string" in kinds and given is not None:
                holder[path[-1]] = json.dumps(given, ensure_ascii=False)
                return True
            if kinds and isinstance(given, str):
                value = json.loads(given.lower() if "boolean" in kinds else given)
                if any(types.is_type(value, kind) for kind in kinds):
                    holder[path[-1]] = value
                    return True
    return any(_coerce(arguments, each, types) for each in error.context)


def _problem(error: "ValidationError") -> str:
    where = ".".join(map(str, error.absolute_path))
    return f"{where}: {error.message[:500]}." if where else f"{error.message[:500]}."


def check_arguments(given: Json, schema: Json, injected: Collection[str]) -> Json:
    """Returns the arguments as they passed. `injected` are the parameters that the model doesn't fill in."""
    from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from referencing import Registry

    skipped = {*injected, "request_heartbeat"}
    schema = schema | {"required": [name for name in schema.get("required", ()) if name not in skipped]}
    kind = Draft7Validator if _is_draft7(schema) else Draft202012Validator
    # With an empty registry, a reference to a URL is an error and is not fetched.
    validator = kind(schema, format_checker=FormatChecker(_FORMATS), registry=Registry())
    arguments: Json = json.loads(json.dumps({name: value for name, value in given.items() if name not in skipped}))
    try:
        errors = list(validator.iter_errors(arguments))
        for _ in range(_MAX_PASSES):
            if not sum(_coerce(arguments, error, kind.TYPE_CHECKER) for error in errors):
                break
            errors = list(validator.iter_errors(arguments))
    except re.error as error:
        raise ArgumentError(f"the tool's schema has a pattern that Python can't read: {error}.") from None
    if errors:
        raise ArgumentError(_problem(best_match(errors)))
    return given | arguments
