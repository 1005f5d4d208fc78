"""Replies and refusals in the shapes that the providers' documentation, SDKs and users report."""

import pytest
from aiohttp import web

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import ToolSpec
from scrubjay.models.failures import reported_error
from scrubjay.models.protocols.schemas import strict_schema
from tests.models.stand_in import ask, fail, say
from tests.models.test_anthropic import BLOCKS, NEW, message
from tests.models.test_responses import WHOLE

CLAUDE, GPT = f"anthropic/{NEW}", "openai/gpt-6-sol"
BOUNDED = {
    "type": "object",
    "properties": {
        "minimum": {"type": "integer", "minimum": 1, "description": "How many."},
        "day": {"oneOf": [{"type": "string", "format": "date"}, {"type": "string", "format": "regex"}]},
    },
}


@pytest.fixture
def models(catalog, lab, quick_retries):
    lab.script(message(*BLOCKS, stop_reason="tool_use"), model=NEW)
    lab.script(WHOLE, model="gpt-6-sol")
    return catalog(anthropic=lab.provider(), openai=lab.provider(), lab=lab.provider(kind="vllm"))


async def test_what_claude_cannot_enforce_is_said_in_words(lab, models):
    shape = {"type": "json_schema", "json_schema": {"schema": BOUNDED}}
    await models.complete([CLAUDE], ask(tools=[ToolSpec("t", "", BOUNDED)], strict=True, response_format=shape))
    [body] = lab.bodies
    assert body["tools"][0]["input_schema"] == body["output_config"]["format"]["schema"]
    other = {"type": "string", "description": 'Must also fit: {"format":"regex"}'}
    assert body["tools"][0]["input_schema"]["properties"] == {
        "minimum": {"type": "integer", "description": 'How many.\nMust also fit: {"minimum":1}'},
        "day": {"anyOf": [{"type": "string", "format": "date"}, other]},
    }


@pytest.mark.parametrize("free", [{}, {"type": "object"}, {"properties": {}, "additionalProperties": {}}])
def test_a_free_value_has_no_strict_form(free):
    assert strict_schema({"type": "object", "properties": {"x": free}}) is None


async def test_claude_gets_no_effort_that_needs_thinking_when_that_is_off(lab, models):
    await models.complete([CLAUDE], ask(reasoning_effort="max", thinking_budget=0))
    assert (lab.bodies[0]["thinking"], lab.bodies[0]["output_config"]) == ({"type": "disabled"}, {"effort": "high"})


async def test_calls_in_a_reply_that_the_provider_withdrew_never_run(lab, models):
    lab.script(message(*BLOCKS, stop_reason="refusal"), model=NEW)
    lab.script(WHOLE | {"incomplete_details": {"reason": "content_filter"}}, model="gpt-6-sol")
    for handle in (CLAUDE, GPT):
        with pytest.raises(ModelError, match="declined"):
            await models.complete([handle], ask())
    lab.script(message(*BLOCKS, stop_reason="schema_enforcement_failed"), message(BLOCKS[2]), model=NEW)
    assert len((await models.complete([CLAUDE], ask())).parts) == 1


async def test_responses_gets_what_it_demands_for_json(lab, models):
    await models.complete([GPT], ask(response_format={"type": "json_object"}, max_output_tokens=5))
    assert "JSON" in lab.bodies[0]["input"][0]["content"][0]["text"] and lab.bodies[0]["max_output_tokens"] == 16


async def test_claude_under_openrouters_name_keeps_its_temperature(lab, models):
    lab.script(say("Hi"), model="anthropic/claude-haiku-4.5")
    await models.complete(["lab/anthropic/claude-haiku-4.5"], ask(temperature=0.2))
    assert lab.bodies[0]["temperature"] == 0.2


async def test_geminis_wait_is_read_from_the_body(lab, models):
    error = {"code": 429, "message": "Quota exceeded.", "details": [{"retryDelay": "75.5s"}]}

    async def refuse(_):
        return web.json_response([{"error": error}], status=429)

    lab.script(refuse)
    with pytest.raises(ModelError) as caught:
        await models.complete(["lab/m"], ask())
    assert (caught.value.kind, caught.value.retry_after, len(lab.bodies)) == ("rate_limit", 75.5, 1)


async def test_openrouter_passes_on_what_the_provider_said(lab, models):
    lab.script(fail(400, "Provider returned error", metadata={"raw": "Bad picture."}))
    with pytest.raises(ModelError, match="Bad picture"):
        await models.complete(["lab/m"], ask())


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (None, {"code": "image_too_large", "message": "Too large."}, "format"),
        (None, {"code": "invalid_prompt", "message": "No."}, "format"),
        (400, {"message": "You have reached your specified API usage limits."}, "billing"),
    ],
)
def test_only_a_fault_in_the_content_is_blamed_on_it(status, error, kind):
    assert reported_error({"error": error}, status).kind == kind
