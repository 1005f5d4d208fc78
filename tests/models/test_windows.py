"""Where a model's window comes from, and that Ollama and LM Studio never cut a prompt in silence."""

import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime
from random import Random

import pytest
from aiohttp import web
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Image, Reasoning, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Usage
from scrubjay.models import model_data
from scrubjay.models.known_models import base_name
from scrubjay.models.model_data import ModelData
from scrubjay.models.providers import Provider
from tests.models.stand_in import WEATHER, ask, fail, listing, say


class Ollama:
    """Unless a request says otherwise, it loads a model at 4,096 tokens and cuts what doesn't fit."""

    def __init__(self, lab, trained=131_072, parameters=""):
        self.chats, self.cuts, self.lines = [], 0, [{"message": {"role": "assistant", "content": "Hello"}}]
        shown = {"capabilities": ["completion", "tools"], "model_info": {"qwen3.context_length": trained}}
        lab.pages = {"/v1/models": listing("qwen3:latest"), "/api/show": shown | {"parameters": parameters}}
        lab.pages["/api/chat"] = self._chat

    @property
    def windows(self):
        return [chat["options"]["num_ctx"] for chat in self.chats]

    async def _chat(self, request):
        self.chats.append(body := await request.json())
        if body.get("think") == "max":
            return web.json_response({"error": '"qwen3" does not support thinking'}, status=400)
        if len(json.dumps(body["messages"])) // 4 > body.get("options", {}).get("num_ctx", 4096):
            if not body.get("truncate", True):
                message = "the prompt is longer than the context length currently available to the model"
                return web.json_response({"error": message}, status=400)
            self.cuts += 1
        end = {"message": {"content": ""}, "done": True, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 3}
        text = "".join(json.dumps(line) + "\n" for line in (*self.lines, end))
        return web.Response(text=text, content_type="application/x-ndjson")


async def test_hosted_models_have_their_published_windows(catalog):
    keys = ("OPENAI", "ANTHROPIC", "GEMINI", "DEEPSEEK", "MOONSHOT", "XAI", "GROQ")
    models = catalog(
        {f"{name}_API_KEY": "key" for name in keys},
        zai=Provider(base_url="https://api.z.ai/api/paas/v4"),
        gateway=Provider(base_url="https://gateway.example/v1"),
        bedrock=Provider(region="eu-west-1"),
        vertex=Provider(project="birds"),
    )
    await models.prepare("custom/m")  # reads the data, and asks no provider
    expected = {
        "deepseek/deepseek-v4-pro": 1_000_000,
        "moonshot/kimi-k2.6": 262_144,
        "xai/grok-4": 256_000,
        "zai/glm-4.7": 200_000,
        "groq/openai/gpt-oss-120b": 131_072,
        "bedrock/eu.anthropic.claude-haiku-4-5-20251001-v1:0": 200_000,
        "bedrock/us.amazon.nova-pro-v1:0": 300_000,
        "vertex/claude-haiku-4-5@20251001": 200_000,
        "openai/gpt-5-mini": 272_000,
        "openai/gpt-5.4": 922_000,
        "gateway/openai/gpt-4o": 128_000,
        "gateway/my-own-model": 32_768,
        "custom/gpt-4o": 128_000,
    }
    assert {handle: models.info(handle).context_window for handle in expected} == expected
    # These have an entry with no window, or no entry yet.
    for handle in ("gemini/gemini-2.5-pro", "gemini/gemini-flash-latest", "anthropic/claude-opus-9", "openai/gpt-9"):
        assert models.info(handle).context_window >= 128_000, handle
    assert (await models.price_entry("bedrock/us.amazon.nova-pro-v1:0")).provider == "aws"
    assert (await models.price_entry("vertex/google/gemini-2.5-flash")).id == "gemini-2.5-flash"


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-opus-4-1-20250805"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us-gov.anthropic.claude-sonnet-5", "claude-sonnet-5"),
        ("openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
        ("global.openai.gpt-5.6-sol", "gpt-5.6-sol"),
        ("claude-sonnet-4@20250514", "claude-sonnet-4-20250514"),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4.5"),
        ("llama3.1:8b", "llama3.1:8b"),
    ],
)
def test_a_name_as_its_maker_writes_it(name, base):
    assert base_name(name) == base


async def test_the_export_is_made_once_and_agrees_with_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(model_data, "_cache_file", lambda: tmp_path / "data.json")
    (tmp_path / "data.json").write_text('{"cut off')
    await ModelData().load()
    data = ModelData()  # not loaded, so it has only the file
    random, cases = Random(1), []
    for service in ("openai", "anthropic", "deepseek", "google", "aws", "azure", "x-ai"):
        for entry in random.choices(data._entries(service), k=25):
            when = datetime(random.choice((2025, 2026)), random.randint(1, 12), 1, random.randrange(24), tzinfo=UTC)
            cases.append((service, entry.id, when.isoformat()))
    script = """
import json, sys, datetime, genai_prices
for service, name, when in json.load(sys.stdin):
    try:
        model = genai_prices.data_snapshot.get_snapshot().find_provider_model(name, None, service, None)[1]
    except LookupError:
        print("null")
        continue
    price = model.get_prices(datetime.datetime.fromisoformat(when)).input_mtok
    print(json.dumps([model.id, price and genai_prices.types.calc_unit_price(price, 1, 300_000, 1)], default=float))
"""
    answers = subprocess.check_output([sys.executable, "-c", script], input=json.dumps(cases), text=True).splitlines()
    assert len(answers) == len(cases) and answers.count("null") < len(cases) // 3
    for (service, name, when), answer in zip(cases, answers, strict=True):
        if answer != "null":
            entry = data.find(service, name)
            rate = entry.rates_at(datetime.fromisoformat(when)).get("input_mtok")
            assert [entry.id, rate and rate.for_prompt(300_000)] == json.loads(answer)


@pytest.mark.parametrize(
    ("served", "config", "environ", "window"),
    [
        ({}, {}, {}, 16_384),
        ({"trained": 8192}, {}, {}, 8192),
        ({}, {}, {"OLLAMA_CONTEXT_LENGTH": "65536"}, 65_536),
        ({"parameters": "stop  x\nnum_ctx   9000"}, {"models": ("qwen3",)}, {"OLLAMA_CONTEXT_LENGTH": "65536"}, 9000),
        ({"parameters": "num_ctx 9000"}, {"context_window": 5000}, {}, 5000),
        ({}, {"context_window": 5000, "context_windows": {"qwen3:latest": 6000}}, {}, 6000),
        ({}, {"extra_body": {"options": {"num_ctx": 7000}}}, {}, 7000),
        ({}, {"extra_body": {"options": {"seed": 1}}}, {}, 16_384),
    ],
)
async def test_ollama_is_told_the_window_that_is_shown(lab, catalog, served, config, environ, window):
    ollama, models = Ollama(lab, **served), catalog(environ, ollama=lab.provider(**config))
    await models.complete(["ollama/qwen3"], ask())
    assert ollama.windows == [window] == [models.info("ollama/qwen3").context_window]
    with pytest.raises(ModelError) as refusal:
        await models.complete(["ollama/qwen3"], ask("word " * window))
    assert (refusal.value.kind, ollama.cuts) == ("overflow", 0)


async def test_ollama_as_a_fallback_keeps_its_own_window(lab, catalog):
    ollama, models = Ollama(lab), catalog(ollama=lab.provider())
    await models.complete(["gone/large", "ollama/qwen3"], replace(ask(), context_window=1_000_000))
    assert ollama.windows == [16_384]


async def test_ollamas_own_protocol(lab, catalog, quick_retries):
    from ollama._types import ChatRequest

    ollama, models, deltas = Ollama(lab), catalog(ollama=lab.provider(retries=0)), []
    calls = [{"function": {"name": "weather", "arguments": {"city": city}}} for city in ("Oslo", "Bern")]
    ollama.lines = [{"message": {"thinking": "Hm."}}, *({"message": {"tool_calls": [call]}} for call in calls)]
    history = (
        replace(new_message("user", ""), parts=(Text("Look"), Image("data:image/png;base64,AAAA"))),
        replace(new_message("assistant", ""), parts=(Reasoning("So."), ToolCall("call_1", "weather", '{"city":"A"}'))),
        replace(new_message("tool", ""), parts=(ToolResult(call_id="call_1", name="weather", text="Rain"),)),
    )
    wanted = {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}
    settings = {"temperature": 0.5, "max_output_tokens": 9, "reasoning_effort": "xhigh", "response_format": wanted}
    done = await models.complete(["ollama/qwen3"], ask(*history, tools=[WEATHER], **settings), deltas.append)
    assert [part.arguments for part in done.parts[1:]] == ['{"city":"Oslo"}', '{"city":"Bern"}']
    assert (done.parts[0], deltas[0].text) == (Reasoning("Hm."), "Hm.")
    assert replace(done.usage, cost_usd=None) == Usage(7, 3)

    refused, sent = ollama.chats
    assert refused == sent | {"think": "max"}
    assert (sent["format"], sent["truncate"], sent["shift"]) == ({"type": "object"}, False, False)
    typed = ChatRequest.model_validate(
        sent | {"messages": [message | {"images": None} for message in sent["messages"]]}
    ).model_dump(exclude_none=True)
    assert typed["options"] == sent["options"] == {"num_ctx": 16_384, "num_predict": 9, "temperature": 0.5}
    assert typed["tools"] == sent["tools"]
    assert sent["messages"][1]["images"] == ["AAAA"]
    assert (typed["messages"][2]["thinking"], typed["messages"][3]["tool_name"]) == ("So.", "weather")

    ollama.lines = [{"message": {"content": "Hel"}}, {"error": "the runner stopped"}]
    with pytest.raises(ModelError, match=r"server_error.*the runner stopped"):
        await models.complete(["ollama/qwen3"], ask())


async def test_a_declared_agent_on_ollama_is_never_cut(lab, start_server):
    ollama = Ollama(lab, parameters="num_ctx 6000")
    config = '[agents.jay]\nmodel = "ollama/qwen3"\n[agents.owl]\nmodel = "ollama/qwen3"\ncontext_window = 20000\n'

    def talk():
        client = start_server(config=config, env={"OLLAMA_BASE_URL": lab.root}).client
        agents = {agent.name: agent for agent in client.agents.list()}
        assert [agents[name].llm_config.context_window for name in ("jay", "owl")] == [6000, 20_000]
        for name, turns in (("jay", 8), ("owl", 1)):
            for _ in range(turns):
                reply = client.agents.messages.create(agents[name].id, input="word " * 800)
                assert reply.stop_reason.stop_reason == "end_turn"

    await asyncio.to_thread(talk)
    assert ollama.cuts == 0 and len(ollama.chats) > 9  # a summary was written, at the same size
    assert (set(ollama.windows[:-1]), ollama.windows[-1]) == ({6000}, 20_000)


def lm_studio(loaded):
    instances = [{"id": "q", "config": {"context_length": loaded}}] if loaded else []
    return {"models": [{"type": "llm", "key": "q", "max_context_length": 262_144, "loaded_instances": instances}]}


async def test_lm_studios_window_is_the_setting_or_the_loaded_size(lab, catalog):
    async def window(**config):
        return (await catalog(lmstudio=lab.provider(**config)).prepare("lmstudio/q")).context_window

    lab.pages["/api/v1/models"] = lm_studio(None)
    assert await window() == 16_384
    lab.pages["/api/v1/models"] = lm_studio(8000)
    assert (await window(), await window(models=("q",)), await window(context_window=5000)) == (8000, 8000, 5000)
    lab.pages["/api/v1/models"] = lm_studio(None)
    assert await window() == 8000  # unloaded since


async def test_lm_studio_is_sent_no_prompt_that_it_would_cut(lab, catalog):
    async def load(request):
        lab.pages["/api/v1/models"] = lm_studio(4096)
        return web.json_response(say("Hi"))

    lab.pages["/api/v1/models"] = lm_studio(None)
    lab.script(load, model="q")
    models = catalog(lmstudio=lab.provider())
    with pytest.raises(ModelError, match=r"overflow.*loaded with 4096"):
        await models.complete(["lmstudio/q"], ask("word " * 5000))
    assert [body["max_tokens"] for body in lab.bodies] == [1]
    assert models.info("lmstudio/q").context_window == 4096


async def test_a_provider_is_asked_once_and_may_be_down(lab, stand_in, catalog):
    lab.pages["/v1/models"] = listing({"id": "m", "max_model_len": 5000})
    (down := await stand_in()).pages["/v1/models"] = fail(403)
    models = catalog(lab=lab.provider(), down=down.provider())
    for _ in range(3):
        assert [(await models.prepare(handle)).context_window for handle in ("lab/m", "down/m")] == [5000, 32_768]
    assert len(lab.requests) == len(down.requests) == 1
