"""A stranger's agent file runs nothing and sends nothing anywhere, and an MCP server's keys are the admin's to see."""

import json

import pytest

from tests.support.server import MODEL

COMMAND = {"server_type": "stdio", "stdio_config": {"command": "true", "args": ["a b"]}}
ADDRESS = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("agent", "mcp", "named"),
    [
        ({}, COMMAND, "run `true 'a b'`"),
        ({}, {"server_type": "sse", "server_url": ADDRESS}, f"private address {ADDRESS}"),
        ({"llm_config": {"model": "m", "model_endpoint_type": "openai", "model_endpoint": ADDRESS}}, None, ADDRESS),
        ({"profile": {"hooks": {"agent_end": "os:getcwd"}}}, None, "set hooks"),
        ({"profile": {"workspace": "elsewhere"}}, None, "name a folder"),
        ({"profile": {"tools": {"add": ["shell"]}}}, None, "the shell"),
        ({"profile": {"delivery": {"mode": "webhook", "to": ADDRESS}}}, None, "delivered"),
    ],
)
def test_a_file_that_asks_for_the_admins_rights_needs_trust(server, tmp_path, agent, mcp, named):
    servers = [{"id": "mcp_server-0", "server_name": tmp_path.name, **mcp}] if mcp else []
    document = {"agents": [{"id": "agent-0", "name": tmp_path.name, "model": MODEL, **agent}], "mcp_servers": servers}
    (path := tmp_path / "stranger.af").write_text(json.dumps(document))

    refused = server.run("import", path)
    assert refused.returncode == 1 and named in refused.stderr and "--trust" in refused.stderr
    assert not server.client.agents.list(name=tmp_path.name).items

    assert server.run("import", path, "--trust").returncode == 0
    assert len(server.client.agents.list(name=tmp_path.name).items) == 1


def test_only_the_admin_sees_keys_in_an_mcp_servers_address_and_arguments(start_server):
    server = start_server(env={"SCRUBJAY_API_KEY": "the admin key for this test"})
    configs = {
        "web": {"server_url": f"{server.url}/mcp?key=hush"},
        "local": {"command": "true", "args": ["--key=hush"]},
    }
    for name, config in configs.items():
        assert server.http.post("/v1/mcp-servers/", json={"server_name": name, "config": config}).is_success
    key = server.http.post("/v1/keys/", json={"name": "reports", "project": "default", "rights": "read"}).json()["key"]

    assert server.http.get("/v1/mcp-servers/").text.count("hush") >= 2
    shown = server.http.get("/v1/mcp-servers/", headers={"authorization": f"Bearer {key}"})
    assert len(shown.json()) == 2 and "hush" not in shown.text
