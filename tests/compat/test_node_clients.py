"""letta-code and the TypeScript SDK, unchanged.

npm install --ignore-scripts --prefix FOLDER @letta-ai/letta-code@0.25.9 @letta-ai/letta-client
SCRUBJAY_TEST_NODE_FOLDER=FOLDER pytest tests/compat/test_node_clients.py
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.server import MODEL

FOLDER = os.environ.get("SCRUBJAY_TEST_NODE_FOLDER")
pytestmark = [pytest.mark.timeout(600), pytest.mark.skipif(not FOLDER, reason="set SCRUBJAY_TEST_NODE_FOLDER")]

SHELL_TOOLS = {"Bash": "command", "ShellCommand": "command", "exec_command": "cmd"}
STREAMED_TURN = """
const { Letta } = require("@letta-ai/letta-client");
(async () => {
  const client = new Letta({ baseURL: process.env.LETTA_BASE_URL, apiKey: "none", maxRetries: 0 });
  const agent = await client.agents.create({ model: process.argv[1] });
  const request = { input: "SAY Hello from far away.", streaming: true, stream_tokens: true };
  for await (const event of await client.agents.messages.create(agent.id, request)) console.log(JSON.stringify(event));
})();
"""


@pytest.fixture
def node(start_server, tmp_path):
    server, modules = start_server(), Path(FOLDER).absolute() / "node_modules"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "NODE_PATH": str(modules), "LETTA_BASE_URL": server.url}
    env |= {"LETTA_CODE_TELEM": "0", "DISABLE_AUTOUPDATER": "1"}  # its telemetry would go to Letta's cloud

    def run(*arguments):
        done = subprocess.run(
            ["node", *arguments], env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_letta_code_makes_an_agent_runs_a_command_and_resumes(node, model, tmp_path):
    program = Path(FOLDER).absolute() / "node_modules/@letta-ai/letta-code/letta.js"

    def ask(prompt, *options):
        return json.loads(node(program, "-p", prompt, *options, "--yolo", "--output-format", "json"))

    first = ask("\nSAY Hello.", "--new-agent", "-m", MODEL)
    assert first["result"] == "Hello."
    offered = {tool["function"]["name"] for tool in model.requests[-1]["tools"]}
    tool = next(name for name in SHELL_TOOLS if name in offered)
    arguments = {SHELL_TOOLS[tool]: "echo $((6 * 7)) | tee answer", "description": "Works it out."}
    second = ask(f"\nCALL {tool} {json.dumps(arguments)}", "--conversation", first["conversation_id"])
    assert (tmp_path / "answer").read_text() == "42\n" and "42" in second["result"]
    assert (second["agent_id"], second["conversation_id"]) == (first["agent_id"], first["conversation_id"])
    assert {"role": "assistant", "content": "Hello."} in model.requests[-1]["messages"]


def test_the_typescript_sdk_streams_a_turn(node):
    events = [json.loads(line) for line in node("-e", STREAMED_TURN, MODEL).splitlines()]
    pieces = [event["content"] for event in events if event["message_type"] == "assistant_message"]
    assert len(pieces) > 1 and "".join(pieces) == "Hello from far away."
    assert [event["message_type"] for event in events[-2:]] == ["stop_reason", "usage_statistics"]
