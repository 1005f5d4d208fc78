"""Letta 0.16.8's own tests, unchanged but for addresses, against a real server.

They install about 1 GB, so they run only with SCRUBJAY_TEST_LETTA_SUITES=1, as in CI.
"""

import os
import re
import subprocess
import sys

import pytest

from tests.support.postgres import fresh_url
from tests.support.server import Server
from tests.support.shared import shared_path

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(not os.environ.get("SCRUBJAY_TEST_LETTA_SUITES"), reason="set SCRUBJAY_TEST_LETTA_SUITES=1"),
]

APPROVALS = "tests/integration_test_human_in_the_loop.py"
CANNOT_PASS = {
    # These patch Letta's own process to make it fail.
    APPROVALS: [
        "test_approve_and_follow_up_with_error",
        "test_deny_and_follow_up_with_error",
        "test_client_side_tool_call_and_follow_up_with_error",
        # These count on the extra messages of a reasoning model.
        "test_invoke_tool_after_turning_off_requires_approval",
        "test_client_side_tool_call_request",
        "test_parallel_tool_calling",
    ],
    # It expects voice tools and run_code_with_tools to be listed.
    "tests/test_sdk_client.py": ["test_base_tools_upsert_on_list"],
}
# The model that knows these tests' prompts matches some of them whole, so it gets them without the time above them.
MODEL = r"""
import re, mock_llm, mock_llm_sdk
mock_llm.main(lambda text, earlier: mock_llm_sdk.rewrite(re.sub(r"^The time is .*\n\n", "", text), earlier))
"""


@pytest.fixture(scope="module")
def letta_model():
    command, folder = [sys.executable, "-B", "-c", MODEL, "--port", "0"], shared_path("testing/mock_llm_sdk.py").parent
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.kill()


@pytest.fixture
def run_suite(tmp_path, letta_model):
    def run(*arguments, db=None, config="", **env):
        left_out = [f"--deselect={file}::{name}" for file in arguments for name in CANNOT_PASS.get(file, ())]
        with Server(tmp_path, letta_model, db=db, config=config) as server:
            command = ["bash", shared_path("testing/letta-suites.sh"), server.url, *arguments, *left_out]
            done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
        return {
            outcome: int(count)
            for count, outcome in re.findall(r"(\d+) (passed|skipped)", done.stdout.splitlines()[-1])
        }

    return run


@pytest.mark.parametrize(("store", "sdk"), [("file", "1.7.12"), ("memory", "1.12.1"), ("postgres", "1.7.12")])
def test_agents_blocks_tools_and_mcp_servers(run_suite, tmp_path, store, sdk):
    db = fresh_url() if store == "postgres" else ":memory:" if store == "memory" else tmp_path / "suite.db"
    assert run_suite(db=db, SDK_VERSION=sdk) == {"passed": 43, "skipped": 2}


def test_conversations(run_suite):
    assert run_suite("tests/integration_test_conversations_sdk.py", config="[server]\nqueue_depth = 0") == {
        "passed": 57
    }


def test_approvals_and_client_side_tools(run_suite):
    assert run_suite(APPROVALS, "tests/integration_test_client_side_tools.py") == {"passed": 22 + 6}


def test_cancellation(run_suite):
    assert run_suite("tests/integration_test_cancellation.py") == {"passed": 1}


def test_the_sdk_client_suite(run_suite):
    assert run_suite("tests/test_sdk_client.py") == {"passed": 34, "skipped": 4}
