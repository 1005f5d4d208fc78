"""Requests that are changed and sent again. The refusals are worded as the providers word them."""

import pytest

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import ToolSpec
from tests.models.stand_in import WEATHER, ask, fail, say
from tests.models.test_anthropic import BLOCKS, NEW, OLD, STEP, message
from tests.models.test_responses import WHOLE

CLAUDE, GPT, PLAIN = f"anthropic/{NEW}", "openai/gpt-6-sol", "lab/m"


@pytest.fixture
def refused(catalog, lab):
    """Refuses a prompt once, then asks the others. Gives the bodies that were accepted."""
    models = catalog(anthropic=lab.provider(), openai=lab.provider(), lab=lab.provider(kind="vllm"))

    async def run(handle, refusal, *prompts, **error):
        reply = {GPT: WHOLE, PLAIN: say("Hi")}.get(handle, message(BLOCKS[2]))
        lab.script(fail(400, refusal, **error), reply, model=handle.partition("/")[2])
        for prompt in prompts:
            await models.complete([handle], prompt)
        return lab.bodies[1:]

    return run


async def test_one_agents_refused_effort_leaves_anothers_alone(refused):
    prompts = [ask(reasoning_effort=effort) for effort in ("none", "high", "none")]
    bodies = await refused(GPT, "Unsupported value: 'none' is not supported.", *prompts, param="reasoning.effort")
    assert [body.get("reasoning") for body in bodies] == [None, {"effort": "high"}, None]


@pytest.mark.parametrize(
    ("refusal", "instead"),
    [
        ('"thinking.type.disabled" is not supported for this model.', None),
        ('Send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}.', {"type": "between_tools"}),
    ],
)
async def test_a_claude_that_cannot_stop_thinking(refused, refusal, instead):
    off, on = await refused(CLAUDE, refusal, ask(thinking_budget=0), ask(thinking_budget=2000))
    assert (off.get("thinking"), on["thinking"]["type"]) == (instead, "adaptive")


@pytest.mark.parametrize(
    ("handle", "refusal", "setting", "value"),
    [
        (PLAIN, 'Unknown name "frequency_penalty": Cannot find field.', "frequency_penalty", 0.5),
        (GPT, "Unsupported parameter: 'text.verbosity'.", "verbosity", "low"),
        (CLAUDE, "This model does not support effort level 'xhigh'.", "reasoning_effort", "xhigh"),
    ],
)
async def test_a_refused_setting_is_left_out(lab, refused, handle, refusal, setting, value):
    await refused(handle, refusal, ask(**{setting: value}))
    assert [str(value) in str(body) for body in lab.bodies] == [True, False]


@pytest.mark.parametrize("handle", [CLAUDE, GPT, PLAIN])
async def test_a_tools_schema_is_made_acceptable(refused, handle):
    shapes = [{"properties": {"ids": {"type": "array"}}}, {"properties": {"name": {"type": "string"}}}]
    tool = ToolSpec("find", "", {"type": "object", "oneOf": shapes})
    refusal = "input_schema does not support oneOf, allOf, or anyOf at the top level"
    [body] = await refused(handle, refusal, ask(tools=[tool]))
    sent = body["tools"][0].get("function", body["tools"][0])
    schema = sent.get("input_schema") or sent["parameters"]
    assert schema["properties"] == {"ids": {"type": "array", "items": {}}, "name": {"type": "string"}}
    assert "oneOf" not in schema and "oneOf" in schema["description"]


async def test_too_many_strict_tools_go_as_plain_ones_that_once(refused):
    bodies = await refused(CLAUDE, "Too many strict tools (32).", *[ask(tools=[WEATHER], strict=True)] * 2)
    assert [body["tools"][0]["strict"] for body in bodies] == [False, True]


async def test_mistral_gets_a_reply_between_a_result_and_the_user(refused):
    [body] = await refused(PLAIN, "Unexpected role 'user' after role 'tool'", ask("Hi", *STEP, "And?"))
    assert [m["role"] for m in body["messages"][-3:]] == ["tool", "assistant", "user"]


async def test_a_budget_goes_with_the_thinking_that_is_refused(refused):
    prompt = ask("Hi", *STEP, thinking_budget=2000)
    [body] = await refused(f"anthropic/{OLD}", "Invalid `signature` in `thinking` block", prompt)
    assert "thinking" not in body and body["messages"][1]["content"] == BLOCKS[2:]


async def test_chat_completions_says_json_and_heeds_the_filter(lab, catalog):
    lab.script(say("Hal", "content_filter"))
    with pytest.raises(ModelError, match="declined"):
        await catalog(lab=lab.provider()).complete([PLAIN], ask(response_format={"type": "json_object"}))
    assert "JSON" in lab.bodies[0]["messages"][0]["content"]
