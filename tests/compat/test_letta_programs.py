"""Four programs that were written for Letta, unchanged. They need versions that conflict, so each has its own folder.

    cd FOLDER
    uv venv old && uv pip install --python old letta-client==0.1.324
    uv venv learn && uv pip install --python learn agentic-learning==0.4.3 openai
    npm install --ignore-scripts --prefix node @letta-ai/vercel-ai-sdk-provider@1.4.0
    # With the tag v1.1.2 of the repository nouamanecodes/lettactl in FOLDER/lettactl:
    (cd lettactl && npm install --ignore-scripts && node_modules/.bin/tsc)
    SCRUBJAY_TEST_LETTA_PROGRAMS=FOLDER scripts/test tests/compat/test_letta_programs.py

Each calls Letta's cloud unless it is given an address, so all get the test's own.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import MODEL
from tests.support.waiting import wait_for

FOLDER = Path(os.environ.get("SCRUBJAY_TEST_LETTA_PROGRAMS", "")).absolute()
SCRIPTS = Path(__file__).parent / "programs"
pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.skipif("SCRUBJAY_TEST_LETTA_PROGRAMS" not in os.environ, reason="set SCRUBJAY_TEST_LETTA_PROGRAMS"),
]

FLEET = """
shared_blocks:
  - {name: policy, description: Rules., limit: 2000, value: Be kind., agent_owned: true}
agents:
  - name: desk
    description: Helps.
    tags: ["team:a"]
    system_prompt: {value: PROMPT}
    llm_config: {model: MODEL, context_window: 32000}
    embedding: openai/text-embedding-3-small
    shared_blocks: [policy]
    memory_blocks:
      - {name: human, description: The user., limit: 2000, value: Ada, agent_owned: true}
    tools: [archival_memory_insert]
    folders:
      - {name: docs, files: [tea.txt]}
""".replace("MODEL", MODEL)


@pytest.fixture
def run(server, model, tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LETTA_BASE_URL": server.url, "LETTA_API_KEY": "none"}

    def run(*command):
        done = subprocess.run(command, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def test_lettactl_applies_twice_updates_and_duplicates(run, api, tmp_path):
    def lettactl(*arguments):
        return run("node", FOLDER / "lettactl/dist/index.js", "--no-ux", "--no-spinner", *arguments).stdout

    def agent(name):
        (found,) = api("GET", f"/agents/?name={name}")
        held = {block["label"]: block["value"] for block in found["blocks"]}
        return held, {tool["name"] for tool in found["tools"]}, [folder["name"] for folder in found["sources"]]

    (tmp_path / "tea.txt").write_text("Boil water.")
    for prompt in ("One.", "One.", "Two."):
        (tmp_path / "fleet.yml").write_text(FLEET.replace("PROMPT", prompt))
        lettactl("apply", "-f", "fleet.yml")
    held, tools, folders = agent("desk")
    assert (held, folders) == ({"policy": "Be kind.", "human": "Ada"}, ["docs"]) and "archival_memory_insert" in tools
    assert "Two." in api("GET", "/agents/?name=desk")[0]["system"]
    lettactl("duplicate", "agent", "desk", "twin")
    assert agent("twin") == agent("desk")
    assert "Hello." in lettactl("send", "twin", "SAY Hello.")
    assert "archival_memory_insert" in lettactl("describe", "agent", "desk")
    assert "openai" in lettactl("get", "providers")
    lettactl("delete", "agent", "twin", "--force")
    assert api("GET", "/agents/?name=twin") == []


def test_agentic_learning_saves_exchanges_and_has_them_read(run, server, model):
    done = run(FOLDER / "learn/bin/python", SCRIPTS / "learning.py", server.url, MODEL, model.url)
    assert json.loads(done.stdout) == ["I keep bees.", "echo: I keep bees.", "I keep hens.", "echo: I keep hens."]
    assert done.stderr == "" and "Has a jay." in str(model.requests[0])
    wait_for(lambda: any("<transcript>" in str(each) and "I keep bees." in str(each) for each in model.requests))


def test_the_older_python_client(run, server):
    mcp = (sys.executable, Path(__file__).parents[1] / "tools/mcp_server.py")
    got = json.loads(run(FOLDER / "old/bin/python", SCRIPTS / "older_client.py", server.url, MODEL, *mcp).stdout)
    assert [label for label, value in got.items() if isinstance(value, dict) and "refused" in value] == []
    assert (got["messages"][-1]["content"], got["passages"][0]["text"]) == ("Goodbye.", "Likes oolong.")
    assert got["source by name"] == got["folder by name"] == got["held sources"][0]["id"]
    assert got["folder passages"][0]["text"] == "Boil water." and got["job"]["id"] == got["jobs"][0]["id"]
    assert got["search agents"]["agents"][0]["id"] == got["groups"][0]["agent_ids"][0] == got["create"]["id"]
    assert got["add tool"]["tool_type"] == "external_mcp" and got["change group"]["max_turns"] == 3


def test_the_ai_sdk_provider_logs_no_complaint(run, server, tmp_path):
    (tmp_path / "node_modules").symlink_to(FOLDER / "node/node_modules")
    done = run("node", shutil.copy(SCRIPTS / "provider.mjs", tmp_path), server.url, MODEL)
    assert (json.loads(done.stdout), done.stderr) == (["Hello.", "Hello from far away."], "")
