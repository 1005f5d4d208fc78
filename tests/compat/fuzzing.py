"""What `scripts/fuzz-api` runs inside its sandbox."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server

KEY = "the-admin-key-of-a-throwaway-server"
CONFIG = f'[defaults]\nmodel = "{MODEL}"\n[mcp]\nallow_local = false\n'


def seed(server):
    """Real ids, so that requests get past the first lookup."""
    client = server.client
    agent = client.agents.create(memory_blocks=[{"label": "human", "value": "Ada."}])
    said = client.agents.messages.create(agent.id, input="Hello.").messages[0]
    person = {"identifier_key": "ada", "name": "Ada", "identity_type": "user"}
    folder, template = client.folders.create(name="papers"), client.templates.create(type="agent", agent_id=agent.id)
    return {
        "agent_id": agent.id,
        "block_id": agent.blocks[0].id,
        "block_label": "human",
        "tool_id": client.tools.create(source_code='def one():\n    """One."""\n    return 1\n').id,
        "conversation_id": client.conversations.create(agent_id=agent.id).id,
        "message_id": said.id,
        "run_id": said.run_id,
        "step_id": said.step_id,
        "archive_id": client.archives.create(name="facts").id,
        "folder_id": folder.id,
        "file_id": client.folders.files.upload(folder.id, file=("a.txt", b"Text.")).id,
        "identity_id": server.http.post("/v1/identities/", json=person).json()["id"],
        "template_name": template.name,
        "template_version": template.name,
    }


def settings(ids):
    """Deletions get made-up ids, or the seeds would soon be gone."""
    given = ", ".join(f'"path.{name}" = "{id}"' for name, id in ids.items())
    return (
        "[checks]\nenabled = false\n[checks.not_a_server_error]\nenabled = true\n"
        f'[[operations]]\nexclude-method = "DELETE"\nparameters = {{ {given} }}\n'
    )


def main(fuzzer, seconds, *options):
    if [name for _, name in socket.if_nameindex() if name != "lo" and not name.endswith(("tl0", "tunl0", "sit0"))]:
        sys.exit("This must run with no network but loopback. Use scripts/fuzz-api.")
    home = Path(tempfile.mkdtemp())
    with ScriptedModel() as model, Server(home, model.url, config=CONFIG, env={"SCRUBJAY_API_KEY": KEY}) as server:
        (home / "schemathesis.toml").write_text(settings(seed(server)))
        command = [fuzzer, "run", f"{server.url}/openapi.json", "--header", f"Authorization: Bearer {KEY}"]
        command += ["--max-time", seconds, "--seed", "1", "--no-shrink", "--request-timeout", "30"]
        command += ["--exclude-path-regex", "^/v1/environments", *options]  # their 501 is meant
        status = subprocess.run(command, cwd=home).returncode
        if "Traceback" in server.log:
            print(server.log)
        sys.exit(status or "Traceback" in server.log)


if __name__ == "__main__":
    main(*sys.argv[1:])
