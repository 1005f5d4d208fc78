"""Generates clients from /openapi.json, and uses them. Opt-in: see CONTRIBUTING.md."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from tests.clients.node import MODULES, needs_node, run_node
from tests.support.server import MODEL

GENERATOR = os.environ.get("SCRUBJAY_TEST_OPENAPI_PYTHON_CLIENT")
REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def folder(server, tmp_path):
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    return tmp_path


@pytest.mark.skipif(not GENERATOR, reason="set SCRUBJAY_TEST_OPENAPI_PYTHON_CLIENT to the generator's command")
@pytest.mark.timeout(300)
def test_python(server, folder, monkeypatch):
    validate(server.http.get("/openapi.json").json())
    (folder / "config.json").write_text('{"post_hooks": []}')
    run(
        folder, GENERATOR, "generate", "--path=openapi.json", "--meta=none", "--config=config.json", "--fail-on-warning"
    )
    monkeypatch.syspath_prepend(folder)
    # What the generated code imports, such as attrs, is installed beside the generator.
    (libraries,) = Path(GENERATOR).parents[1].glob("lib/*/site-packages")
    monkeypatch.setattr("sys.path", [*sys.path, str(libraries)])
    from scrubjay_client import Client, models
    from scrubjay_client.api.agents import create_agent, retrieve_agent
    from scrubjay_client.api.blocks import list_held_blocks
    from scrubjay_client.api.files import upload_file
    from scrubjay_client.api.folders import create_folder
    from scrubjay_client.api.runs import list_runs
    from scrubjay_client.api.schedules import create_schedule, delete_schedule
    from scrubjay_client.api.send import send_message
    from scrubjay_client.api.usage import get_usage
    from scrubjay_client.types import File

    with Client(server.url, httpx_args={"trust_env": False}) as client:
        blocks = [models.BlockCreate(label="human", value="Ada.")]
        agent = create_agent.sync(client=client, body=models.AgentCreate(model=MODEL, memory_blocks=blocks))
        assert isinstance(agent, models.Agent) and agent.llm_config.handle == MODEL and agent.created_at.tzinfo
        reply = send_message.sync(agent.id, client=client, body=models.SendBody(input_=REMEMBER))
        kinds = [models.ToolCallMessage, models.ToolReturnMessage, models.AssistantMessage]
        assert list(map(type, reply.messages)) == kinds and reply.usage.step_count == 2
        (block,) = list_held_blocks.sync(agent.id, client=client)
        assert isinstance(block, models.Block) and "Keeps bees." in block.value
        papers = create_folder.sync(client=client, body=models.FolderCreate(name=agent.id))
        form = models.UploadFileBody(file=File(io.BytesIO(b"Jays cache acorns."), "jays.txt", "text/plain"))
        assert upload_file.sync(papers.id, client=client, body=form).file_size == 18
        (turn,) = list_runs.sync(client=client, agent_id=agent.id)
        (spent,) = get_usage.sync(client=client, agent_id=agent.id, group_by=["model"])
        assert (spent.model, spent.calls, spent.prompt_tokens) == (MODEL, 2, turn.usage.prompt_tokens)
        job = create_schedule.sync(client=client, body=models.JobInput(agent=agent.id, message="Hi.", every="4h"))
        assert job.next_run_at > agent.created_at and delete_schedule.sync(job.id, client=client).success
        missing = retrieve_agent.sync("agent-0", client=client)
        assert isinstance(missing, models.Error) and "not found" in missing.detail


@needs_node
@pytest.mark.timeout(300)
def test_typescript(server, folder):
    (folder / "node_modules").symlink_to(Path(MODULES).resolve())
    shutil.copy(Path(__file__).with_name("client.mts"), folder)
    run(folder, "node_modules/.bin/openapi-typescript", "openapi.json", "--output", "api.d.mts")
    run(folder, "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "--outDir", "out", "client.mts")
    shown = run_node(folder / "out" / "client.mjs", folder, server.url, MODEL, REMEMBER)
    assert shown["called"] == ["memory_insert"] and "Keeps bees." in shown["blocks"][0]
