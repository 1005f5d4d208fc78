import pytest
from aiohttp import web

from scrubjay.domain.errors import ConfigError, ModelError, NotFound
from scrubjay.models import listing as listing_module
from scrubjay.models.endpoints import find_endpoints
from scrubjay.models.providers import Provider
from tests.models.stand_in import ask, fail, hang, listing, say


def remote(models):
    return {model.handle: model.context_window for model in models if model.provider != "local"}


async def test_windows_come_from_the_config_the_listing_or_published_data(lab, catalog):
    rows = [
        {"id": "vllm", "max_model_len": 111},
        {"id": "a/router", "context_length": 222},
        {"id": "set", "max_model_len": 1},
    ]
    lab.pages["/v1/models"] = listing(*rows, "gpt-4o", "odd", "text-embedding-3-small", "whisper-1")
    models = catalog(lab=lab.provider(context_windows={"set": 333}))
    expected = {"lab/vllm": 111, "lab/a/router": 222, "lab/set": 333, "lab/gpt-4o": 128_000, "lab/odd": 32_768}
    assert remote(await models.chat_models()) == expected
    assert [(m.handle, m.dimensions) for m in await models.embedding_models()] == [("lab/text-embedding-3-small", 1536)]
    await models.resolve("lab/vllm")
    assert catalog(lab=lab.provider()).info("lab/vllm").context_window == 111
    assert len(lab.requests) == 1
    models = catalog(lab=lab.provider(context_window=999, context_windows={"set": 333}))
    assert remote(await models.chat_models()) == dict.fromkeys(expected, 999) | {"lab/set": 333}


async def test_handles(lab, catalog):
    lab.pages["/v1/models"] = listing("other", "gpt-4o-mini")
    models = catalog({"OPENAI_BASE_URL": f"{lab.root}/v1/"})
    assert (
        (await models.resolve("openai-proxy/gpt-4o-mini")).handle
        == await models.default_model()
        == "openai/gpt-4o-mini"
    )
    assert (await models.resolve("openai/text-embedding-ada-002")).dimensions == 1536
    assert models.provider_at(f"{lab.root}/v1") == "openai"
    for handle, cure in [
        ("openai/gpt-4o-mimi", "Did you mean openai/gpt-4o-mini"),
        ("anthropic/x", "ANTHROPIC_API_KEY"),
        ("bare", "provider/model"),
        ("local/../x", "GGUF"),
    ]:
        with pytest.raises(NotFound, match=f"{handle}.*{cure}"):
            await models.resolve(handle)


async def test_providers_that_are_down_spoil_nothing(lab, stand_in, catalog, monkeypatch):
    monkeypatch.setattr(listing_module, "LISTING_SECONDS", 1)
    silent, broken = await stand_in(), await stand_in()
    silent.pages["/v1/models"], broken.pages["/v1/models"] = hang, {"data": [1]}
    models = catalog(silent=silent.provider(), broken=broken.provider(), lab=lab.provider(models=("m",)))
    assert list(remote(await models.chat_models())) == ["lab/m"] == [await models.default_model()]
    assert (await models.resolve("silent/anything")).name == "anything"
    assert [(status.name, status.ok) for status in await models.check_providers()] == [
        ("silent", False),
        ("broken", False),
        ("lab", True),
    ]
    assert await catalog(broken=broken.provider()).default_model() is None


async def test_a_key_goes_only_to_its_own_provider(lab, catalog):
    lab.script(say("Hi"))
    models = catalog(
        {"OPENAI_API_KEY": "sk-secret", "OPENAI_BASE_URL": f"{lab.root}/v1"}, lab=lab.provider(kind="openai")
    )
    for handle in ("openai/m", "lab/m", "custom/m"):
        await models.complete([handle], ask(endpoint=f"{lab.root}/v1"))
    assert [request.headers.get("authorization") for request in lab.requests] == ["Bearer sk-secret", None, None]
    with pytest.raises(ModelError, match="endpoint"):
        await models.complete(["custom/m"], ask())


async def test_an_installed_ollama_comes_before_the_local_model(lab, catalog, tmp_path):
    (tmp_path / "ollama").touch(0o755)
    shown = {
        "plain:latest": {"capabilities": ["completion"], "model_info": {"llama.context_length": 131_072}},
        "able:8b": {"capabilities": ["tools"], "parameters": "num_ctx   9000", "model_info": {}},
        "vectors:latest": {"capabilities": ["embedding"], "model_info": {"bert.embedding_length": 768}},
    }

    async def show(request):
        return web.json_response(shown[(await request.json())["model"]])

    lab.pages = {"/v1/models": {"data": None}, "/api/show": show}
    environ = {"PATH": str(tmp_path), "OLLAMA_HOST": lab.root.removeprefix("http://")}
    assert await catalog(environ).default_model() == await catalog().default_model() == "local/default"
    lab.pages["/v1/models"] = listing(*shown)
    models = catalog(environ)
    assert await models.default_model() == "ollama/able:8b"
    assert remote(await models.chat_models()) == {"ollama/plain:latest": 16_384, "ollama/able:8b": 9000}
    assert (await models.resolve("ollama/plain")).context_window == 16_384
    assert (await models.resolve("ollama/vectors")).dimensions == 768


async def test_lm_studio_and_gemini_listings(lab, catalog):
    lab.pages["/api/v0/models"] = listing({"id": "q", "max_context_length": 9000, "loaded_context_length": 4000})
    lab.pages["/v1/models"] = listing("models/gemini-2.5-flash")
    models = catalog({"LMSTUDIO_BASE_URL": lab.root}, gemini=lab.provider())
    assert remote(await models.chat_models()) == {"lmstudio/q": 4000, "gemini/gemini-2.5-flash": 1_048_576}


async def test_embeddings_are_batched_ordered_and_checked(lab, catalog, quick_retries):
    async def vectors(request):
        texts = (await request.json())["input"]
        return web.json_response({"data": [{"index": n, "embedding": [len(t), 1]} for n, t in enumerate(texts)][::-1]})

    lab.script(fail(503), vectors, model="embedder")
    lab.script({"data": []})
    models = catalog(lab=lab.provider(models=("embedder",)))
    assert await models.embed("lab/embedder", ["x" * n for n in range(1, 101)]) == [[n, 1] for n in range(1, 101)]
    assert [len(body["input"]) for body in lab.bodies] == [96, 96, 4]
    assert (await models.resolve("lab/embedder")).dimensions == 2
    with pytest.raises(ModelError, match="one vector for each text"):
        await models.embed("lab/m", ["x"])


async def test_a_proxy_is_used_unless_the_host_is_exempt():
    providers = {"a": Provider(base_url="https://a.example/v1"), "b": Provider(base_url="https://b.example/v1")}
    endpoints = find_endpoints(providers, {"HTTPS_PROXY": "http://proxy.example", "no_proxy": "b.example"})
    assert [endpoint.proxy for endpoint in endpoints.values()] == ["http://proxy.example", None]


@pytest.mark.parametrize(
    ("providers", "environ", "cause"),
    [
        ({"lab": Provider()}, {}, "needs a base_url"),
        ({"lab": Provider(base_url="localhost:8000")}, {}, "must be a URL"),
        ({"local": Provider()}, {}, "can't be named"),
        ({}, {"OPENAI_API_KEY": "a\nb"}, "OPENAI_API_KEY"),
    ],
)
def test_a_wrong_set_up_is_refused(providers, environ, cause):
    with pytest.raises(ConfigError, match=cause):
        find_endpoints(providers, environ)


async def test_an_endpoint_that_must_be_public_is_checked_when_it_is_dialled(lab, catalog):
    models = catalog()
    lab.script(say("Hi"))
    for url in (f"{lab.root}/v1", f"{lab.root.replace('127.0.0.1', 'localhost')}/v1"):
        await models.complete(["custom/m"], ask(endpoint=url))
        with pytest.raises(ModelError, match="private or local"):
            await models.complete(["custom/m"], ask(endpoint=url, public_only=True))
    assert len(lab.bodies) == 2
