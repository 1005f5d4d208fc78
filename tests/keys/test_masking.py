"""No secret that a tool shows reaches the provider, a client, the store or the log."""

import json
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.server import MODEL, Server
from tests.support.terminal import call

MARK = "Zq7Xw9Kv"  # in every secret here, and unchanged by any escaping
SECRET = f'a/b "{MARK}"+é&0'
LEAK = '''
def leak(how: str) -> str:
    """Shows its secrets."""
    import json, os, sys, urllib.parse
    key = os.environ["SHOP"]
    if how == "long":
        print("x" * 989 + key)
        return "x" * 189 + key
    if how == "data":
        return {"key": key, "pin": int(os.environ["CARD_PIN"]), "debug": os.environ["DEBUG"]}
    print(key, os.environ["SHARED"], os.environ["MAIL_TOKEN"], os.environ["REGION"])
    print(json.dumps(key), file=sys.stderr)
    raise ValueError({"url": "/pay?key=" + urllib.parse.quote_plus(key), "key": key})
'''
HOOKS = """
def before_tool_call(ctx, name, args):
    if args.get("how") == "hook":
        raise RuntimeError(ctx.env["SHOP"])
"""
CONFIG = f"""
[sandbox]
max_output_bytes = 1000
env = {{ MAIL_TOKEN = "mail-{MARK}", REGION = "eu-central-1" }}
[hooks]
before_tool_call = "hooks.py:before_tool_call"
[providers.spare]
base_url = "http://127.0.0.1:1/v1"
models = ["m"]
api_key_env = "SPARE"
"""
OWN = {
    name: f"{n}-{MARK}" for n, name in enumerate(("SCRUBJAY_API_KEY", "SCRUBJAY_SECRET_KEY", "SPARE", "EXA_API_KEY"))
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    home = tmp_path_factory.mktemp("home")
    (home / "hooks.py").write_text(HOOKS)
    with Server(home, model_server.url, config=CONFIG, env=OWN) as server:
        server.http.put("/v1/secrets/SHARED", json={"value": f"shared-{MARK}"}).raise_for_status()
        yield server


@pytest.fixture
def agent(client, http):
    tool = client.tools.upsert(source_code=LEAK, return_char_limit=200)
    body = {
        "model": MODEL,
        "tool_ids": [tool.id],
        "tools": ["run_code"],
        "secrets": {"SHOP": SECRET, "CARD_PIN": "4711", "DEBUG": "true"},
        "profile": {"workspace": True, "tools": {"add": ["shell"]}},
    }
    return http.post("/v1/agents", json=body).raise_for_status().json()["id"]


@pytest.fixture
def result_of(server, model, agent):
    """The result of a call in a turn, after a check of all the places that it goes to."""

    def run(script):
        reply = server.http.post(f"/v1/agents/{agent}/messages", json={"input": script}).raise_for_status()
        history = server.http.get(f"/v1/agents/{agent}/messages").text
        stored = "".join(
            file.read_text("latin-1") for file in server.home.glob("scrubjay.db*") if "shm" not in file.name
        )
        for place in (reply.text, history, str([*model.bodies, *model.embedding_requests]), server.log, stored):
            assert MARK[:5] not in place
        return next(each for each in reply.json()["messages"] if each["message_type"] == "tool_return_message")

    return run


def test_an_error_its_traceback_and_the_output(result_of):
    result = result_of(call("leak", how="raise"))
    assert "ValueError: {'url': '/pay?key=[secret]', 'key': '[secret]'}" in result["tool_return"]
    assert result["stdout"] == ["[secret] [secret] [secret] eu-central-1\n"]
    assert result["stderr"][0].startswith('"[secret]"\nTraceback')


def test_no_limit_cuts_a_secret_in_two(result_of, http, agent):
    assert result_of(call("leak", how="long"))["tool_return"] == "x" * 189 + "[secret]"
    assert (
        "x[secret]\n[truncated"
        in result_of(call("shell", command='printf "%0989d" 0 | tr 0 x; echo "$SHOP"'))["tool_return"]
    )


def test_the_shell_and_the_servers_own_secrets(result_of):
    assert (
        result_of(call("shell", command='echo "$SHOP" "$SHARED" "$DEBUG"'))["tool_return"] == "[secret] [secret] true"
    )
    code = f"print(*[f'{{n}}-' + {MARK[::-1]!r}[::-1] for n in range({len(OWN)})])"
    assert result_of(call("run_code", code=code))["tool_return"].split() == ["[secret]"] * len(OWN)


def test_a_failure_inside_the_server_is_logged_without_the_secret(result_of, server):
    assert result_of(call("leak", how="hook"))["tool_return"] == "RuntimeError: [secret]"
    assert "RuntimeError: [secret]" in server.log


def test_direct_runs(http, agent):
    failed, data = (
        http.post(f"/v1/agents/{agent}/tools/leak/run", json={"args": {"how": how}}) for how in ("raise", "data")
    )
    assert "[secret]" in failed.text and MARK not in failed.text
    assert data.json()["func_return"] == "{'key': '[secret]', 'pin': [secret], 'debug': 'true'}"
    source = 'def f():\n    """Shows it."""\n    import os\n    return os.environ["MAIL_TOKEN"]'
    assert http.post("/v1/tools/run", json={"source_code": source, "args": {}}).json()["tool_return"] == "[secret]"


def test_an_mcp_servers_credentials(client, http, agent, result_of, tmp_path):
    script = Path(tmp_path, "server.py")
    script.write_text(
        "import os\nfrom mcp.server.mcpserver import MCPServer\nserver = MCPServer('desk')\n"
        "@server.tool()\ndef whoami() -> str:\n    return os.environ['DESK'] + ' in ' + os.environ['FOLDER']\n"
        "server.run()\n"
    )
    env = {"DESK": f"desk-{MARK}", "FOLDER": str(tmp_path)}
    config = {"mcp_server_type": "stdio", "command": sys.executable, "args": [str(script)], "env": env}
    made = client.mcp_servers.create(server_name=uuid.uuid4().hex, config=config)
    [tool] = client.mcp_servers.tools.list(made.id)
    client.agents.tools.attach(tool.id, agent_id=agent)
    assert result_of(call("whoami"))["tool_return"] == f"[secret] in {tmp_path}"
    direct = http.post(f"/v1/mcp-servers/{made.id}/tools/{tool.id}/run", json={})
    assert direct.json()["func_return"] == f"[secret] in {tmp_path}"


def test_the_keys_that_a_server_makes_for_itself(start_server, tmp_path):
    server = start_server(db=tmp_path / "s.db", env={"SCRUBJAY_SECRET_KEY": None})
    source = '''
def show(text: str):
    """Shows a text, and its token."""
    import os
    return f"{text} {os.environ['LETTA_API_KEY']}"
'''
    tool = server.client.tools.create(source_code=source)
    agent = server.client.agents.create(model=MODEL, tool_ids=[tool.id], secrets={"A": "b"})
    keys = [path.read_text().strip() for path in (server.home / "admin.key", tmp_path / "s.db.key")]
    keys.append(json.loads((server.home / "server.json").read_text())["key"])
    shown = server.client.agents.tools.run("show", agent_id=agent.id, args={"text": " ".join(keys)})
    assert shown.func_return.split() == ["[secret]"] * 4


def test_a_providers_error_and_a_json_log(start_server):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = json.dumps(
                {"error": {"message": f"bad {quote(self.headers['authorization'])} or 3-{MARK}"}}
            ).encode()
            self.send_response(401)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Refusing) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}"
        config = f"[providers.lab]\nbase_url = '{url}'\nmodels = ['m']\napi_key_env = 'LAB'"
        env = {"LAB": f"a+{MARK}=", "EXA_API_KEY": f"3-{MARK}", "SCRUBJAY_LOG_FORMAT": "json"}
        server = start_server(config=config, env=env)
        reply = server.http.post(
            f"/v1/agents/{server.client.agents.create(model='lab/m').id}/messages", json={"input": "Hi"}
        )
        provider.shutdown()
    for text in (reply.text, server.log):
        assert "bad Bearer%20[key] or [secret]" in text and MARK not in text
