import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.postgres import fresh_url, shared
from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.fixture
def served(start_server):
    return start_server(db=fresh_url(), args=["--workers", "2"], config="[server]\nlease_seconds = 2\n")


def workers(server):
    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
    if not children.exists():
        pytest.skip("this system doesn't list a process's children")
    return {int(pid) for pid in children.read_text().split()}


def refuses_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) != 0


def test_workers_count_together_are_replaced_and_drain(served, model, agent_on):
    agent, fresh = agent_on(served), {"connection": "close"}

    def send(text):
        return served.http.post(f"/v1/agents/{agent}/messages", json={"input": text}, headers=fresh).json()

    def completed():
        scraped = served.http.get("/metrics", headers=fresh).text
        return re.findall(r'^scrubjay_runs_total\{.*"completed".* (\S+)', scraped, re.MULTILINE)

    # With one worker stopped the other must accept, so each of them runs a turn.
    first = workers(served)
    served.client.close()
    for stopped in first:
        os.kill(stopped, signal.SIGSTOP)
        try:
            assert send("SAY hi")["messages"][0]["content"] == "hi"
        finally:
            os.kill(stopped, signal.SIGCONT)
    wait_for(lambda: completed() == ["2.0"])

    os.kill(min(first), signal.SIGKILL)
    wait_for(lambda: len(workers(served) - first) == 1)
    assert completed() == ["2.0"]

    model.reset()
    with ThreadPoolExecutor(2) as pool:
        last = pool.submit(send, "WAIT draining\nSAY done")
        wait_for(lambda: model.requests)
        stopping = pool.submit(served.run, "stop")
        wait_for(lambda: refuses_connections(served))
        model.release("draining")
        assert last.result()["messages"][0]["content"] == "done"
        assert "Stopped" in stopping.result().stderr
    assert served.process.wait() == 0


def test_workers_end_with_a_killed_parent(served):
    assert shared().sql("SELECT count(*) FROM nodes", served.db) == "2"
    served.kill()
    wait_for(lambda: refuses_connections(served) and shared().sql("SELECT count(*) FROM nodes", served.db) == "0")


def test_workers_that_cannot_start_say_why_once(tmp_path):
    unstarted = Server(tmp_path, db=":memory:")
    for db, cause in ((":memory:", "needs a PostgreSQL"), (shared().url("missing"), "does not exist")):
        done = unstarted.run("serve", "--port", 0, "--db", db, "--workers", 2)
        assert (done.returncode, done.stderr.count(cause), "Traceback" in done.stderr) == (1, 1, False), done.stderr
