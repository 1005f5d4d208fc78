"""The server scenarios of the official MCP conformance suite. docs/mcp-server.md says why the others don't apply."""

import json
import os
import subprocess

import pytest

from tests.support.server import MODEL, Server

SUITE = os.environ.get("SCRUBJAY_TEST_MCP_CONFORMANCE")

BOTH = ("tools-list", "server-sse-multiple-streams", "dns-rebinding-protection")
SCENARIOS = {
    "2025-11-25": (*BOTH, "server-initialize", "server-session-lifecycle", "ping"),
    "2026-07-28": (*BOTH, "server-stateless", "caching", "http-header-validation"),
}
# Checks within those that need the suite's own diagnostic tools, or prompts or resources.
NOT_FOR_US = ("Not testable: server does not list the diagnostic tool", "prompts/", "resources/")

pytestmark = pytest.mark.skipif(not SUITE, reason="SCRUBJAY_TEST_MCP_CONFORMANCE does not name the suite's command")


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    """With a default agent, as some scenarios leave out the URL's query."""
    with Server(
        tmp_path_factory.mktemp("home"), model_server.url, config=f'[agents.jay]\nmodel = "{MODEL}"\n'
    ) as server:
        yield server


@pytest.mark.parametrize(("revision", "scenario"), [(each, name) for each in SCENARIOS for name in SCENARIOS[each]])
def test_server_scenario(server, tmp_path, revision, scenario):
    command = [SUITE, "server", "--url", f"{server.url}/mcp", "--scenario", scenario, "--spec-version", revision]
    done = subprocess.run([*command, "-o", tmp_path], env=server.env, capture_output=True, text=True)
    checks = [check for path in tmp_path.glob("*/checks.json") for check in json.loads(path.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks), done.stdout + done.stderr
    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    assert [check for check in faults if not check.get("errorMessage", "").startswith(NOT_FOR_US)] == []
    assert "Traceback" not in server.log
