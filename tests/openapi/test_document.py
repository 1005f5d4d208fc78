import re
from collections import Counter
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator.schemas import openapi_v31_schema_validator
from starlette.responses import Response

from scrubjay.api.app import all_routes
from scrubjay.api.openapi.document import describe
from scrubjay.api.routing import Call, Route
from scrubjay.domain.records import Json

REF = re.compile(r"'#/components/schemas/([^']+)'")


@pytest.fixture(scope="module")
def document():
    return describe(all_routes(), "1")


def operations(document):
    return {
        f"{method.upper()} {path}": spec for path, specs in document["paths"].items() for method, spec in specs.items()
    }


def form(value):
    """Its keys and the types of its values, without what a Schema Object holds."""
    if isinstance(value, dict):
        return frozenset((key, key == "schema" or form(each)) for key, each in value.items())
    return frozenset(map(form, value)) if isinstance(value, list) else type(value)


def one_of_each_form(values):
    return list({form(value): value for value in values}.values())


def is_vague(schema):
    inner = schema.get("items", schema.get("additionalProperties"))
    return (
        not schema
        or inner is True
        or (inner is not None and is_vague(inner))
        or any(map(is_vague, schema.get("anyOf", ())))
    )


def undescribed(document):
    return [
        name
        for name, spec in operations(document).items()
        if any(
            is_vague(each["schema"])
            for reply in spec["responses"].values()
            for each in reply.get("content", {}).values()
        )
    ]


def test_it_is_valid_openapi(document):
    """Validators are slow, so they get one part of each form. The opt-in test of clients gives them the whole."""
    schemas, specs = document["components"]["schemas"], operations(document).values()
    parameters = [each for spec in specs for each in spec["parameters"]]
    kinds = one_of_each_form([spec | {"parameters": []} for spec in specs])
    kinds.append(kinds[0] | {"parameters": one_of_each_form(parameters)})
    openapi_v31_schema_validator.validate(
        document | {"paths": {f"/{n}": {"post": each} for n, each in enumerate(kinds)}}
    )
    fields = [each for schema in schemas.values() for each in schema.get("properties", {}).values()]
    whole = [schema | {"properties": {}} for schema in schemas.values()]
    Draft202012Validator.check_schema(
        {"anyOf": one_of_each_form([*whole, *fields, *(p["schema"] for p in parameters)])}
    )
    assert set(REF.findall(str(document))) == set(schemas)
    for name, spec in operations(document).items():
        named = [(each["in"], each["name"]) for each in spec["parameters"]]
        assert len(named) == len(set(named)), name
        assert [each for place, each in named if place == "path"] == re.findall(r"{(\w+)}", name)


def test_every_operation_describes_its_reply(document):
    """If this fails, give the handler a return type such as a TypedDict. See "Add a route" in CONTRIBUTING.md."""
    assert undescribed(document) == ["GET /openapi.json"]
    refusing = [name for name, spec in operations(document).items() if list(spec["responses"]) == ["default"]]
    assert all(name.split()[1].startswith(("/v1/environments", "/v1/providers")) for name in refusing)


@pytest.mark.parametrize("shape", [Json, list[Json], Json | None, dict[str, Json], Response])
def test_a_route_with_no_schema_is_noticed(shape):
    async def handler(call: Call) -> shape: ...

    handler.__module__ = "routes.new"
    assert undescribed(describe([Route("GET", "/new", handler)], "1")) == ["GET /new"]


def test_names_suit_a_generated_client(document):
    ids = Counter(spec["operationId"] for spec in operations(document).values())
    assert [id for id, count in ids.items() if count > 1 or not re.fullmatch("[a-z]+(_[a-z]+)*", id)] == []
    # Structs of the same name get their modules' names, with dots.
    assert [name for name in document["components"]["schemas"] if not re.fullmatch("[A-Z][A-Za-z0-9]+", name)] == []


def test_operation_ids_stay(document):
    """They name a generated client's functions. To rename a handler, give its route the old `name`."""
    present = {f"{spec['operationId']} {name}" for name, spec in operations(document).items()}
    assert set(Path(__file__).with_name("operation_ids.txt").read_text().splitlines()) - present == set()


def test_what_is_not_plain_json(document):
    specs = {spec["operationId"]: spec for spec in operations(document).values()}

    def replies(id):
        return {status: list(each.get("content", ())) for status, each in specs[id]["responses"].items()}

    assert replies("send_message")["200"] == ["application/json", "text/event-stream"]
    assert replies("resume_ui_stream") == {"200": ["text/event-stream"], "204": [], "default": ["text/plain"]}
    assert list(replies("start_agent")) == list(replies("serve_mcp"))[1:] == ["202", "default"]
    errors = {id: REF.findall(str(spec["responses"]["default"])) for id, spec in specs.items()}
    wanted = {
        "list_agents": "Error",
        "create_response": "OpenAIError",
        "serve_mcp": "McpFailure",
        "run_ag_ui": "AgUiRunError",
    }
    assert {id: errors[id][0] for id in wanted} == wanted
    for id in ("upload_file", "upload_source_file", "import_agents", "install_skills"):
        form = specs[id]["requestBody"]["content"]["multipart/form-data"]["schema"]
        assert form["properties"]["file"] == {"type": "string", "format": "binary"}
