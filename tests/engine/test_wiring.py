"""What a node is built with takes effect, and what it takes from the config comes from one snapshot."""

import asyncio

import pytest

from scrubjay.domain.messages import new_message
from scrubjay.runtime import open_node
from scrubjay.store import events
from tests.support.server import MODEL, environment

CONFIG = f"[defaults]\nmodel = '{MODEL}'\n[agents.a]\n"


@pytest.fixture
def environ(tmp_path, model):
    (tmp_path / "scrubjay.toml").write_text(CONFIG)
    return environment(tmp_path, model.url)


async def test_a_finish_hook_sees_a_run_that_waited_for_the_node_to_start(tmp_path, environ):
    ended = []

    async def hook(tx, run, output):
        ended.append((run.id, [message.text for message in output]))

    async with open_node(tmp_path / "a.db", environ=environ, begin=False) as node:
        run = (await node.engine.submit(await node.build_run_context("a"), [new_message("user", "hi")])).run
    async with open_node(tmp_path / "a.db", environ=environ, finish_hooks=[hook]) as node:
        await node.inbox.follow(node.store, run).wait()
    assert ended == [(run.id, ["echo: hi"])]


async def test_a_node_with_no_server_drops_old_streams(tmp_path, environ):
    (tmp_path / "scrubjay.toml").write_text(f"{CONFIG}[server]\nevent_retention_seconds = 0.5\n")
    async with open_node(":memory:", environ=environ) as node, asyncio.timeout(30):
        run = (await node.run_agent_turn(await node.build_run_context("a"), "hi")).run
        assert run.last_seq > 0
        while await events.after(node.store, run.id, 0):
            await asyncio.sleep(0.05)


async def test_a_run_cancelled_in_the_commit_that_starts_it_never_asks_the_model(environ, model):
    async with open_node(":memory:", environ=environ) as node:
        request = node.engine.request_of(await node.build_run_context("a"))

        async def start_and_cancel(tx):
            run = await node.inbox.enqueue(tx, request, [new_message("user", "WAIT ever")])
            await node.engine.cancel_runs(tx, run.id)
            return run

        run = await node.store.write(start_and_cancel)
        assert (await node.inbox.follow(node.store, run).wait()).status == "cancelled"
        await node.drain()
    assert not model.requests


async def test_another_snapshot_changes_the_next_context(start_runtime):
    node = await start_runtime(CONFIG)
    assert "workspace_read" in [tool.name for tool in (await node.build_run_context("a")).tools]
    node.config.file.path.write_text(CONFIG + "tools.deny = ['workspace_*']\n[models.aliases]\nbig = 'x/y'")
    await node.watcher.reload()
    assert "workspace_read" in (await node.build_run_context("a")).removed_tools
    assert node.model_names.handle("big") == "x/y"
