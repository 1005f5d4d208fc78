"""The client scenarios of the official MCP conformance suite, against a real server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = os.environ.get("SCRUBJAY_TEST_MCP_CONFORMANCE")
HERE = Path(__file__).with_name("conformance")

# docs/mcp.md says why.
UNMET = {
    *("elicitation-sep1034-client-defaults", "json-schema-2020-12-preservation"),
    *("auth/client-credentials-jwt", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer"),
    *("auth/dpop", "auth/dpop-nonce"),
}


@pytest.mark.skipif(not SUITE, reason="SCRUBJAY_TEST_MCP_CONFORMANCE does not name the suite's command")
@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_client_scenarios(server, tmp_path, revision):
    command = [SUITE, "client", "--command", f"{sys.executable} {HERE / 'client.py'}", "--requirements", revision]
    env = server.env | {"SCRUBJAY_URL": server.url, "NODE_OPTIONS": f'--require "{HERE / "loopback.cjs"}"'}
    done = subprocess.run([*command, "--timeout", "300000", "-o", tmp_path], env=env, capture_output=True, text=True)
    print(done.stdout)
    verdicts = {name: mark for mark, name in re.findall(r"^(\S) (\S+): \d+ passed", done.stdout, re.MULTILINE)}
    assert "auth/scope-step-up" in verdicts, done.stderr
    assert {name for name, mark in verdicts.items() if mark != "✓"} == UNMET & {*verdicts}
    assert "Traceback" not in server.log
