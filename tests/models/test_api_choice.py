"""Choosing between chat completions and the Responses API, and providers that need only a key."""

import re
from pathlib import Path

import pytest

from scrubjay.domain.errors import ConfigError, ModelError
from scrubjay.models.api_choice import dialect_for
from scrubjay.models.endpoints import find_endpoints
from scrubjay.models.provider_check import check_provider
from scrubjay.models.providers import DIALECTS, Provider
from tests.models.stand_in import WEATHER, ask, assert_fits, fail, listing, say

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
ANSWER = {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]}
NEEDS_RESPONSES = fail(
    400,
    "Function tools with reasoning_effort are not supported for gpt-5.6-terra in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


async def paths(lab, models, name, **settings):
    """Those that two calls in a row go to."""
    for _ in range(2):
        assert (await models.complete([f"lab/{name}"], ask(tools=[WEATHER], **settings))).parts[0].text == "Hi"
    return [request.path for request in lab.requests if request.body]


@pytest.mark.parametrize(
    ("api", "name", "chat", "responses", "expected"),
    [
        (None, "gpt-5.6-terra", NEEDS_RESPONSES, ANSWER, [RESPONSES] * 2),
        (None, "openai/gpt-6-sol", NEEDS_RESPONSES, ANSWER, [RESPONSES] * 2),
        (None, "gpt-4o", say("Hi"), ANSWER, [CHAT] * 2),
        (None, "gpt-5", say("Hi"), fail(404, "Not Found"), [RESPONSES, CHAT, CHAT]),
        (None, "gpt-5", say("Hi"), fail(405, "Method Not Allowed"), [RESPONSES, CHAT, CHAT]),
        (None, "gpt-5", say("Hi"), fail(503), [RESPONSES, CHAT] * 2),
        (None, "house-model", NEEDS_RESPONSES, ANSWER, [CHAT, RESPONSES, RESPONSES]),
        ("chat", "gpt-5", say("Hi"), ANSWER, [CHAT] * 2),
        ("responses", "qwen3", say("Hi"), ANSWER, [RESPONSES] * 2),
    ],
)
async def test_a_gateway(lab, catalog, api, name, chat, responses, expected):
    lab.pages = {CHAT: chat, RESPONSES: responses}
    assert await paths(lab, catalog(lab=lab.provider(api=api)), name) == expected


async def test_with_only_chat_completions_tools_come_before_reasoning(lab, catalog):
    lab.pages[RESPONSES] = fail(404, "Not Found")
    lab.script(NEEDS_RESPONSES, say("Hi"), model="gpt-5.6-terra")
    assert await paths(lab, catalog(lab=lab.provider()), "gpt-5.6-terra") == [RESPONSES, CHAT, CHAT, CHAT]
    assert lab.bodies[-1]["reasoning_effort"] == "none"


async def test_a_chosen_api_is_kept_to_and_takes_the_settings(lab, catalog):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    lab.pages = {RESPONSES: fail(404, "Not Found"), CHAT: say("Hi")}
    with pytest.raises(ModelError, match="404"):
        await catalog(lab=lab.provider(api="responses")).complete(["lab/gpt-4o"], ask(temperature=0.2))
    (body,) = lab.bodies
    assert body["temperature"] == 0.2 and "include" not in body
    assert_fits(ResponseCreateParamsStreaming, body)


@pytest.mark.parametrize(
    ("name", "url", "kind", "protocol"),
    [
        ("lab", "https://eu.api.openai.com/v1", "openai", "responses"),
        ("lab", "https://birds.openai.azure.com/", "azure", "responses"),
        ("lab", "https://openrouter.ai/api/v1", "openrouter", "openai"),
        ("lab", "https://api.moonshot.cn/v1", "moonshot", "openai"),
        ("lab", "https://bedrock-runtime.eu-west-1.amazonaws.com", "bedrock", "responses"),
        ("bedrock", "https://gateway.example/api/v1", "openai", "responses"),
        ("azure", "https://gateway.example", "openai", "responses"),
    ],
)
def test_the_address_tells_the_kind(name, url, kind, protocol):
    keys = {dialect.key_env: "secret" for dialect in DIALECTS.values() if dialect.key_env}
    endpoint = find_endpoints({name: Provider(base_url=url)}, keys)[name]
    assert (endpoint.kind, dialect_for(endpoint, "gpt-5.4").protocol, endpoint.keys) == (kind, protocol, ())


@pytest.mark.parametrize(
    ("name", "url", "default"),
    [
        ("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        ("mistral", "https://api.mistral.ai/v1", "mistral-medium-latest"),
        ("deepseek", "https://api.deepseek.com/v1", "deepseek-v4-flash"),
        ("xai", "https://api.x.ai/v1", "grok-4.6"),
        ("moonshot", "https://api.moonshot.ai/v1", "kimi-k2.6"),
    ],
)
async def test_a_key_is_enough(lab, catalog, name, url, default):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    environ = {f"{name.upper()}_API_KEY": "secret"}
    assert [(each.base_url, each.keys) for each in find_endpoints({}, environ).values()] == [(url, ("secret",))]
    lab.pages["/v1/models"] = listing("whisper-large-v3", "other", default)
    lab.script(say("Hi"), model=default)
    models = catalog(environ, **{name: lab.provider()})
    await models.complete([await models.default_model()], ask(tools=[WEATHER], max_output_tokens=9))
    assert {request.headers["authorization"] for request in lab.requests} == {"Bearer secret"}
    assert_fits(CompletionCreateParamsStreaming, lab.bodies[0])
    assert (await models.price_entry(f"{name}/{default}")).provider == DIALECTS[name].service


async def test_deepseek_is_asked_for_a_schema_in_words(lab, catalog):
    lab.script(fail(400, "This response_format type is unavailable now"), say("{}"))
    models, wanted = (
        catalog(deepseek=lab.provider()),
        {"type": "json_schema", "json_schema": {"schema": {"title": "T"}}},
    )
    for _ in range(2):
        await models.complete(["deepseek/m"], ask(response_format=wanted))
    assert [body["response_format"]["type"] for body in lab.bodies] == ["json_schema", "json_object", "json_object"]
    assert '{"title":"T"}' in lab.bodies[-1]["messages"][0]["content"]


def test_the_run_script_knows_every_providers_key():
    script = (Path(__file__).parents[2] / "scripts" / "run").read_text()
    for key in filter(None, (dialect.key_env for dialect in DIALECTS.values())):
        assert re.search(rf"\b{key.removesuffix('_API_KEY')}\b", script), key


@pytest.mark.parametrize(
    ("providers", "cause"),
    [
        ({"anthropic": Provider(api="responses")}, "takes no `api`"),
        ({"groq": Provider(region="eu")}, "takes no `region`"),
        ({"azure": Provider()}, "needs a base_url"),
        ({"bedrock": Provider()}, "needs a region, or AWS_REGION"),
        ({"bedrock": Provider(region="a.example/")}, "region of provider"),
        ({"vertex": Provider()}, "needs a project"),
    ],
)
def test_a_wrong_table_is_refused(providers, cause):
    with pytest.raises(ConfigError, match=cause):
        find_endpoints(providers, {})


def test_a_clouds_variables_set_it_up_only_together():
    azure = {"AZURE_OPENAI_API_KEY": "key", "AZURE_OPENAI_ENDPOINT": "https://birds.openai.azure.com/"}
    bedrock = {"AWS_BEARER_TOKEN_BEDROCK": "key", "AWS_REGION": "eu-west-1"}
    assert not any(find_endpoints({}, {name: value}) for name, value in (azure | bedrock).items())
    assert [each.base_url for each in find_endpoints({}, azure | bedrock).values()] == [
        "https://birds.openai.azure.com/openai/v1",
        "https://bedrock-runtime.eu-west-1.amazonaws.com",
    ]


async def test_a_provider_is_checked_before_it_is_saved(lab):
    lab.pages = {"/v1/models": listing("a", "openrouter/auto", "text-embedding-3-small"), "/v1/key": {"data": {}}}
    environ = {"OPENROUTER_API_KEY": "sk-or-secret"}
    check = await check_provider("openrouter", lab.provider(), environ)
    assert (check.ok, check.models, check.default) == (
        True,
        ("openrouter/a", check.default),
        "openrouter/openrouter/auto",
    )
    lab.pages["/v1/key"] = fail(401, "No such key: sk-or-secret")
    assert (await check_provider("openrouter", lab.provider(), environ)).error == "HTTP 401: No such key: [key]"
    lab.pages["/v1/models"] = fail(401, "Wrong key.")
    assert not (await check_provider("lab", lab.provider(models=("a",)), {})).ok
