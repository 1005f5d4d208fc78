"""A schema that a tool's author gave is checked whole, before the function runs."""

import json

import pytest

SOURCE = '''def order(size, count, note=None, lines=None, code=None):
    """Orders."""
    print("ran")
    return f"{size} {count!r}"
'''
SCHEMA = {
    "type": "object",
    "$defs": {"Line": {"type": "object", "properties": {"kilos": {"type": "number", "exclusiveMinimum": 0}}}},
    "properties": {
        "size": {"type": "string", "enum": ["S", "M"]},
        "count": {"type": "integer", "minimum": 1, "maximum": 9},
        "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}, "maxItems": 2},
        "code": {"type": "string", "pattern": "^[0-9]+$"},
    },
    "required": ["size", "count"],
}


@pytest.fixture(params=["args_json_schema", "json_schema"])
def call(request, client, new_agent):
    given = SCHEMA if request.param == "args_json_schema" else {"name": "order", "parameters": SCHEMA}
    client.tools.upsert(source_code=SOURCE, **{request.param: given})
    agent = new_agent(tools=["order"])

    def result(**args):
        said = client.agents.messages.create(
            agent.id, input=f"CALL order {json.dumps({'size': 'S', 'count': 1} | args)}"
        )
        return said.messages[1]

    return result


def test_what_breaks_the_schema_is_refused_by_name(call):
    for args, problem in [
        ({"size": "XL"}, "size: 'XL' is not one of ['S', 'M']"),
        ({"count": 0}, "count: 0 is less than the minimum of 1"),
        ({"count": "10"}, "count: 10 is greater than the maximum of 9"),
        ({"count": None}, "'count' is a required property"),
        ({"note": "long"}, "note: 'long'"),
        ({"lines": [{"kilos": 0}]}, "lines.0.kilos: 0 is less than or equal to"),
        ({"lines": "[{}, {}, {}]"}, "is too long"),
        ({"code": "a1"}, "code: 'a1' does not match"),
    ]:
        result = call(**args)
        assert result.status == "error" and problem in result.tool_return and not result.stdout, args


def test_a_small_models_slips_still_pass(call):
    result = call(count="5", note=None, lines='[{"kilos": "1.5"}, {"kilos": null}]', code=12)
    assert (result.status, result.tool_return) == ("success", "S 5")
