"""Nodes die and stall, and the database goes away."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import chaos
from tests.support.platforms import Telegram
from tests.support.postgres import Postgres, fresh_url, shared
from tests.support.scripted_model import Step
from tests.support.server import MODEL, Server
from tests.support.waiting import until, wait_for


def test_a_dead_nodes_runs_are_taken_over(start_pair, model, agent_on, said):
    one, two = start_pair()
    agent = agent_on(one)
    runs = [one.client.agents.messages.create_async(agent, input=text) for text in ("WAIT go\nSAY a", "SAY b")]
    wait_for(lambda: model.requests)
    following = two.client.runs.messages.stream(runs[1].id, include_pings=False)
    one.kill()
    model.release("go")
    assert next(following).content == "b"
    assert said(two, agent) == ["WAIT go\nSAY a", "a", "SAY b", "b"]


def test_a_paused_node_that_wakes_commits_nothing(start_pair, model, agent_on, said):
    one, two = start_pair()
    agent = agent_on(one)
    model.answer = lambda request: Step(text="stale" if len(model.requests) == 1 else "fresh", gate="paused")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(one.client.agents.messages.create, agent, input="hello")
        wait_for(lambda: model.requests)
        one.process.send_signal(signal.SIGSTOP)
        try:
            model.release("paused")
            wait_for(lambda: len(said(two, agent)) == 2)
        finally:
            one.process.send_signal(signal.SIGCONT)
        assert waiting.result().messages[-1].content == "fresh"
    assert said(one, agent) == ["hello", "fresh"]


def test_requests_get_503_while_the_database_is_away_and_work_then_resumes(start_server, model, agent_on, said):
    with Postgres() as database:
        node = start_server(db=database.new_database())
        agent = agent_on(node)
        node.client.agents.messages.create_async(agent, input="WAIT away\nSAY kept")
        wait_for(lambda: model.requests)
        database.stop()
        model.release("away")
        refused = node.http.post(f"/v1/agents/{agent}/messages", json={"input": "refused"})
        assert (refused.status_code, "database" in refused.json()["detail"]) == (503, True)
        statuses = [node.http.get(path).status_code for path in ("/v1/agents/", "/v1/ready", "/v1/health/")]
        assert statuses == [503, 503, 200]
        assert "scrubjay_database_up 0" in node.http.get("/metrics").text
        database.start()
        wait_for(lambda: node.http.get("/v1/ready").status_code == 200)
        wait_for(lambda: said(node, agent) == ["WAIT away\nSAY kept", "kept"])
        assert "Traceback" not in node.log


async def test_nodes_that_start_together_share_one_schema_agent_job_and_poller(tmp_path, model):
    async with Telegram() as telegram:
        config = f"""
            [agents.jay]
            model = "{MODEL}"
            [[cron]]
            name = "tick"
            agent = "jay"
            every = "1s"
            message = "SAY tock"
            delivery = {{ mode = "none" }}
            [channels.telegram]
            token_env = "TOKEN"
            agent = "jay"
            base_url = "{telegram.url}"
            allow_from = ["{telegram.ada}"]
        """
        url, env = fresh_url(), {"TOKEN": telegram.token}
        nodes = [Server(tmp_path / str(n), model.url, db=url, config=config, env=env) for n in range(3)]
        try:
            await asyncio.gather(*(asyncio.to_thread(node.start) for node in nodes))
            await telegram.say(telegram.ada, "SAY hello")
            await telegram.heard(1)
            firings = await until(lambda: len(found := nodes[0].http.get("/v1/schedule-runs").json()) >= 4 and found)
        finally:
            for node in nodes:
                node.kill()
    assert (telegram.most_pollers, telegram.texts) == (1, ["hello"])
    assert len({firing["slot"] for firing in firings}) == len(firings)
    assert shared().sql("SELECT (SELECT count(*) FROM agents), (SELECT count(*) FROM schedules)", url) == "1|1"


@pytest.mark.timeout(600)
async def test_chaos():
    report = await chaos.run(turns=240, faults=5, conversations=8, lease=1.5, seed=7)
    assert report["problems"] == []
    assert report["turns"] == 240
    assert report["outside_calls_completed"] > 20
