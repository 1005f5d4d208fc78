import json
import re
import sys

import httpx
import pytest

from scrubjay.cli.mcp.json_file import config_of, read_servers
from scrubjay.domain.errors import Invalid
from tests.support.remains import marker, remains
from tests.tools.oauth_server import oauth_server
from tests.tools.test_mcp_config import TINY


@pytest.fixture
def agent(user, new_agent, api):
    (user.folder / "tiny.py").write_text(TINY)
    before = {each["id"] for each in api("GET", "/mcp-servers/")}
    yield new_agent(name=marker())
    for id in {each["id"] for each in api("GET", "/mcp-servers/")} - before:
        api("DELETE", f"/mcp-servers/{id}")


def test_add_list_and_remove(user, agent, server):
    secret, command = marker() + "7", [sys.executable, "tiny.py", "count_hives", "--", "-x"]
    added = user.run("mcp", "add", "hive", "--agent", agent.name, "-e", "KEY", "--", *command, stdin=secret)
    assert f"hive has 1 tool, for {agent.name}." in added.stderr
    reply = user.ask("CALL count_hives {}", "--agent", agent.name)
    assert reply["result"] == "done: [secret] ends in 7, ['--', '-x']"
    listed = user.run("mcp", "list", "--json").stdout
    assert "count_hives" in listed and secret not in listed + added.stderr and not remains(server, secret)

    failed = user.run("--url", server.url, "mcp", "add", "typo", "--", "no-such-command", status=1)
    assert "No such file or directory: no-such-command. It was not added." in failed.stderr
    user.run("mcp", "remove", "hive")
    assert not {"hive", "typo"} & {each["server_name"] for each in server.http.get("/v1/mcp-servers/").json()}


def test_import_goes_on_after_a_server_that_fails(user, agent):
    good = {"command": sys.executable, "args": ["tiny.py", "weigh_hives"], "env": {"KEY": "hush-hush"}}
    servers = {"bad": {"url": "${NOWHERE}"}, "off": good | {"disabled": True}, "scales": good}
    (user.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-16")
    assert user.run("mcp", "import", "mcp.json", "--agent", agent.name, status=1).stderr.splitlines() == [
        "bad: The variable NOWHERE is not set.",
        "Skipped off: it is disabled.",
        f"scales has 1 tool, for {agent.name}.",
    ]


def test_the_chat_adds_a_server_and_logs_in(user, agent):
    with oauth_server() as provider:
        chat = user.chat("--agent", agent.name, columns=600)
        chat.say(f"/mcp add vault {provider.url} -H X-Key:hush-hush")
        chat.wait("open this address", "paste the address")
        httpx.get(re.search(r"\S+/authorize\S+", chat.text)[0], follow_redirects=True, trust_env=False)
        chat.wait(f"vault has 1 tool, for {agent.name}.")
        chat.say("CALL show_token {}", "done: Bearer [secret]")
        assert "hush" not in (user.home / "terminal" / "history").read_text()

        login = user.spawn("mcp", "login", "vault")
        url = [login.stderr.readline().decode().strip() for _ in range(2)][1]
        pasted = httpx.get(url, trust_env=False).headers["location"]
        assert b"vault has 1 tool" in login.communicate(pasted.encode() + b"\n", timeout=60)[1]
        chat.say("/mcp remove vault", "Removed vault.")


PLAIN = '{"command": "npx", "args": ["-y", "bees"], "env": {"PORT": "80"}}'


@pytest.mark.parametrize(
    "text",
    [
        f'{{"theme": {{"a": 1}}, "mcpServers": {{"a": {PLAIN}}}}}',
        f'"mcpServers": {{\r\n  "a": {PLAIN}, // see https://example.com\r\n}},',
        f'```json\n{{"a": {PLAIN}}}\n```\n',
        f'{{"mcp": {{"inputs": [], "servers": {{"a": {PLAIN}}}}}}}',
        '{"servers": {"a": {"type": "stdio", "command": "npx -y bees", "args": null, "env": {"PORT": 80}}}}',
        '{"mcpServers": {"a": {"command": "cmd", "args": ["/c", "npx", "-y", "bees"], "env": {"PORT": "${env:P}"}}}}',
        '{"mcp": {"a": {"type": "local", "command": ["npx", "-y", "bees"], "environment": {"PORT": "${Q:-80}"}}}}',
    ],
)
def test_a_server_as_people_save_it(text):
    [(name, entry)] = read_servers(text).items()
    assert (name, config_of(entry, {"P": "80"}.get)) == ("a", json.loads(PLAIN) | {"cwd": None})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a": {"command": hush}}', "not valid JSON, at line 2"),
        ("[]", "no servers"),
        ('{"a": {"command": "x", "env": ["hush"]}}', r"Expected `object`.*env"),
        ('{"a": {"command": "x", "disabledTools": ["delete"]}}', "tools.deny"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, cause):
    with pytest.raises(Invalid, match=cause) as error:
        config_of(read_servers(text)["a"], {}.get)
    assert "hush" not in str(error.value)
