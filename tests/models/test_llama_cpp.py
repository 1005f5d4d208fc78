"""Against a real llama.cpp server. Set SCRUBJAY_TEST_LLAMA_DIR to a folder in which to keep a model of 145 MB."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Server

FOLDER = os.environ.get("SCRUBJAY_TEST_LLAMA_DIR")
WINDOW = 512
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
SERVE = f"""
import sys, xllamacpp
options = xllamacpp.CommonParams()
options.model.path, options.n_ctx, options.n_parallel, options.n_predict = sys.argv[1], {WINDOW}, 1, 16
options.hostnames, options.port = ["127.0.0.1"], 0
options.cpuparams.n_threads = options.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(options)
print(server.listening_address, flush=True)
sys.stdin.read()
"""

pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set SCRUBJAY_TEST_LLAMA_DIR to download a small model and run llama.cpp"),
    pytest.mark.timeout(900),
]


@pytest.fixture
def llama_url(tmp_path):
    from huggingface_hub import snapshot_download

    from scrubjay.models.local.convert import convert

    if not (file := Path(FOLDER, "smollm2-135m.gguf")).exists():
        source = tmp_path / "weights"
        snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=source, allow_patterns=["*.json", "*.safetensors"]
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        convert(source, partial := file.with_suffix(".partial"))
        partial.replace(file)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVE, file], text=True, **pipes) as process:
        yield next(line.strip() for line in process.stdout if line.startswith("http"))
        process.kill()


def test_a_conversation_goes_on_past_the_servers_window(llama_url, tmp_path):
    # The agent is told of a far larger window than the server has.
    config = (
        f'[providers.llama]\nbase_url = "{llama_url}/v1"\nmodels = ["smol"]\ncontext_windows = {{ smol = 32768 }}\n'
    )
    (home := tmp_path / "home").mkdir()
    with Server(home, config=config) as server:
        agents = server.client.agents
        agent = agents.create(model="llama/smol", system="Be brief.", include_base_tools=False)
        steps = []
        for day in range(6):
            text = f"Day {day}: " + "I walked to the orchard and counted the bees in the third hive. " * 7
            reply = agents.messages.create(agent.id, input=text, timeout=600)
            assert reply.messages[-1].message_type == "assistant_message"
            steps.append(reply.usage.prompt_tokens)
        assert steps[0] * len(steps) > WINDOW
        print(f"prompt tokens of each turn, with its summaries: {steps}")
        listed = server.http.get(f"/v1/agents/{agent.id}/messages", params={"limit": 100}).text
        assert all(f"Day {day}:" in listed for day in range(6))
        assert "system_alert" in listed and "without a summary" not in listed

        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
        refused = server.http.post(f"/v1/agents/{agent.id}/messages", json={"input": [image]}, timeout=600)
        assert "image input is not supported" in refused.text
        assert agents.messages.create(agent.id, input="Hello?", timeout=600).usage.step_count == 1
