"""Nodes behind the real PgBouncer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from scrubjay.domain.errors import ConfigError
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store, value
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import migrated_url, shared
from tests.support.waiting import wait_for


def through(port, url):
    return url.replace(f":{shared().port}/", f":{port}/")


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_two_nodes_work_through_a_pooler(mode, start_pair, model, agent_on, said):
    with pgbouncer(shared(), mode, sessions=30 if mode == "session" else 3) as port:
        direct = f"?direct=127.0.0.1:{shared().port}" if mode == "transaction" else ""
        one, two = nodes = start_pair(config="", db=through(port, migrated_url()) + direct)
        agents = [agent_on(one) for _ in range(6)]
        script = 'CALL memory_insert {"label": "human", "new_string": "bees"}\nSAY noted'

        def talk(agent):
            for node in nodes:
                node.client.agents.messages.create(agent, input=script)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(talk, agents))
            assert [said(two, agent) for agent in agents] == [[script, "noted"] * 2] * 6
            model.reset()
            waiting = pool.submit(one.client.agents.messages.create, agents[0], input="WAIT never\nSAY late")
            wait_for(lambda: model.requests)
            two.client.agents.messages.cancel(agents[0])  # which only a notice can tell the first node
            assert waiting.result().stop_reason.stop_reason == "cancelled"
        assert [node.stop() for node in nodes] == [0, 0]
        assert "Traceback" not in one.log + two.log


async def test_transaction_mode_needs_a_direct_address_and_leaves_the_sessions_as_they_were():
    url = migrated_url()
    shared().sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    settings = "SELECT current_setting('synchronous_commit') || ' ' || current_setting('statement_timeout')"
    with pgbouncer(shared(), "transaction", sessions=1) as port:
        for wrong in ("", f"?direct=127.0.0.1:{port}"):
            with pytest.raises(ConfigError, match=r"transaction mode.*direct=HOST:PORT"):
                await open_database(through(port, url) + wrong)
        store = Store(await open_database(f"{through(port, url)}?direct=127.0.0.1:{shared().port}"), "default")
        assert await store.write(lambda tx: value(tx, settings)) == "on 30s"
        assert shared().sql(settings, through(port, url)) == "off 0"
        await store.db.close()


async def test_a_node_makes_do_with_the_sessions_that_a_pooler_has():
    with pgbouncer(shared(), "session", sessions=3) as port:
        store = Store(await open_database(through(port, migrated_url())), "default")
        insert = "INSERT INTO nodes (id, lease_until) VALUES (?, 0)"
        await asyncio.gather(*(store.write(lambda tx, n=n: tx.rows(insert, str(n))) for n in range(40)))
        assert await value(store, "SELECT count(*) FROM nodes") == 40
        await store.db.close()
