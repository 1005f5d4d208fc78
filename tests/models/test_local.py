"""The real child process and runtime, with a stand-in hub that has a tiny untrained model."""

import asyncio
import hashlib
import json
import os
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from aiohttp import web

from scrubjay.domain.errors import ModelError
from scrubjay.models.local.recipes import RECIPES
from tests.models.stand_in import ask
from tests.support.server import Server
from tests.support.terminal import User

pytest.importorskip("xllamacpp")

LARGE, SMALL, OLD = (RECIPES[name] for name in ("qwen3-4b-instruct", "smollm3-3b", "smollm2-1.7b-instruct"))
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


def safetensors(shapes):
    header, data = {}, b""
    for name, shape in shapes:
        values = np.full(shape, 0 if name.endswith("proj") else 1, "<f4")
        if name == "embed_tokens":
            values[-1] = 2  # so that it always says "ab"
        raw = (values.view("<u4") >> 16).astype("<u2").tobytes()
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data + raw)]}
        data += raw
    head = json.dumps(header).encode().ljust(4096)
    return len(head).to_bytes(8, "little") + head + data


def tiny_model(recipe=OLD):
    from gguf.vocab import bytes_to_unicode

    special = ["<|im_start|>", "<|im_end|>"]
    tokens = [*special, *bytes_to_unicode().values(), "ab"]
    shapes = {"embed_tokens": (len(tokens), 64), "norm": (64,)}
    shapes |= {f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    shards = [name for name in recipe.files if name.endswith(".safetensors")]
    config = dict.fromkeys(["hidden_size", "intermediate_size"], 64) | {"max_position_embeddings": 8192}
    config |= dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads", "eos_token_id"], 1)
    config |= {"bos_token_id": 0, "rope_theta": 1e4, "rms_norm_eps": 1e-5}
    config["model_type"] = "smollm3" if recipe is SMALL else "llama"
    vocabulary = {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": ["a b"]}
    added = [{"content": token, "id": number, "special": True} for number, token in enumerate(special)]
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps({"model": vocabulary, "added_tokens": added}).encode(),
        "chat_template.jinja": CHATML.encode(),
        "tokenizer_config.json": json.dumps({"chat_template": CHATML}).encode(),
        **{name: safetensors([*shapes.items()][at :: len(shards)]) for at, name in enumerate(shards)},
    }


@pytest.fixture
def environ(lab, tmp_path):
    return {
        "HF_ENDPOINT": lab.root,
        "HF_HOME": str(tmp_path / "hub"),
        "SCRUBJAY_MODEL_DIR": str(tmp_path / "files"),
        "SCRUBJAY_LOCAL_THREADS": "1",
    }


def publish(hub, recipe=SMALL, files=None):
    for name, content in (files or tiny_model(recipe)).items():

        async def file(_, content=content):
            return web.Response(
                body=content, headers={"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(content).hexdigest()}
            )

        hub.pages[f"/{recipe.repo}/resolve/main/{name}"] = file


async def test_the_first_start_falls_back_converts_and_answers(lab, catalog, environ, tmp_path):
    models = catalog(environ)
    before = models.download_status("local/default")
    assert (before.state, "2.5 GB" in before.message and "6.2 GB" in before.message, lab.requests) == (
        "missing",
        True,
        [],
    )
    with pytest.raises(ModelError, match=r"Qwen3.* can't be fetched.*SmolLM3.* can't be fetched"):
        await models.complete(["local/default"], ask())

    publish(lab)
    reports = [report async for report in models.pull("local/default")]
    assert any("can't be fetched. Downloading SmolLM3-3B (6.2 GB)" in r.message for r in reports)
    assert (reports[-1].state, models.download_status(f"local/{SMALL.name}")) == ("ready", reports[-1])
    completion = await models.complete(["local/default"], ask(max_output_tokens=3, temperature=0))
    assert (completion.parts[0].text, completion.truncated) == ("ababab", True)
    with pytest.raises(ModelError) as caught:
        await models.complete(["local/default"], ask("x" * 17_000))
    assert caught.value.kind == "overflow"
    assert not (tmp_path / "files" / SMALL.file_name).with_suffix(".partial").exists()


@pytest.mark.parametrize("way", ["agents create", "/agents", "/model"])
async def test_the_default_is_judged_once_it_is_here(lab, environ, tmp_path, way):
    from scrubjay.models.local.convert import convert

    for name, content in tiny_model().items():
        (tmp_path / name).write_bytes(content)
    convert(tmp_path, tmp_path / "tiny.gguf")
    publish(lab, LARGE, {LARGE.files[0]: (tmp_path / "tiny.gguf").read_bytes()})

    def act():
        env = environ | {"HF_HUB_OFFLINE": None}
        with Server(tmp_path / "server", env=env) as server, User(tmp_path, SCRUBJAY_URL=server.url) as user:
            if way == "agents create":
                return user.json("agents", "create", "jay")
            settings = {"model": "m", "model_endpoint_type": "openai", "context_window": 32_000}
            server.client.agents.create(name="old", llm_config=settings | {"model_endpoint": lab.root})
            chat = user.chat("--agent", "old")
            chat.say(way)
            chat.wait("type to filter")
            chat.press("New agent\r" if way == "/agents" else "local/default\r")
            chat.wait("Download 2.5 GB now?")
            chat.press("y\r")
            chat.wait("Downloading Qwen3", "jay" if way == "/agents" else "The model is now")
            return user.json("agents", "show", "jay" if way == "/agents" else "old")

    agent = await asyncio.to_thread(act)
    assert agent["llm_config"]["context_window"] == LARGE.window
    assert "memory_insert" in [tool["name"] for tool in agent["tools"]]


PARENT = """
import asyncio, os, pathlib, sys
from scrubjay.models.catalog import Models

async def main():
    async for report in Models({}, pathlib.Path(sys.argv[1]), os.environ).pull("local/smollm2-1.7b-instruct"):
        pass
    print(report.url, flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_the_model_needs_its_key_and_dies_with_a_killed_server(lab, environ, tmp_path):
    publish(lab, OLD)
    command = (sys.executable, "-c", PARENT, tmp_path)
    parent = await asyncio.create_subprocess_exec(
        *command, env=environ | {"PATH": os.defpath}, stdout=asyncio.subprocess.PIPE
    )
    try:
        address = urlsplit((await parent.stdout.readline()).decode().strip())
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 0\r\n\r\n")
        assert b" 401 " in await reader.readline()
        writer.close()
    finally:
        parent.kill()
        await parent.wait()
    with pytest.raises(OSError):
        while True:
            (await asyncio.open_connection(address.hostname, address.port))[1].close()
            await asyncio.sleep(0.05)


async def test_a_file_that_is_no_model_gives_a_clear_error(catalog, environ, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "mine.gguf").write_text("not a model")
    models = catalog(environ)
    assert "local/mine" in [model.handle for model in await models.chat_models()]
    with pytest.raises(ModelError, match=r"The local model stopped. Its log is .*mine\.log"):
        await models.complete(["local/mine"], ask())
