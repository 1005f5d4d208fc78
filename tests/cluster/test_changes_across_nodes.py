"""The stream of changes, when another node makes them."""

import asyncio

from scrubjay.domain.changes import EVERYTHING, Change
from scrubjay.store.changes import feed
from scrubjay.store.changes.statements import Journal
from tests.support.changes import listening


def test_a_client_hears_of_another_nodes_commits(pair, agent_on):
    one, two = pair
    agent_on(two)
    with listening(one.http) as stream:
        stream.until(kind="skills")  # the other node has learnt of the listener, and says "anything"
        agent = agent_on(two)
        stream.until(kind="agents", action="created", id=agent)
        two.client.agents.messages.create(agent, input="hello")
        stream.until(kind="messages", action="created", agent_id=agent)
        two.http.post("/v1/config/reload").raise_for_status()
        stream.until(kind="config")


async def test_nothing_is_sent_until_someone_listens_and_a_lost_link_resyncs():
    sent, journal = [], Journal()
    journal.note("default", "UPDATE tools SET data = ? WHERE id = ?", ("{}", "tool-1"))

    def broadcast(text):
        sent.append(text)
        for node in (writer, reader):
            asyncio.get_running_loop().call_soon(node.receive, text)

    writer, reader = feed.ChangeFeed(broadcast), feed.ChangeFeed(broadcast)
    writer.committed(journal)
    writer.close()  # which sends what is left
    assert sent == []

    writer = feed.ChangeFeed(broadcast)
    with reader.subscribe("default") as subscription:
        for _ in ("its own start", "the writer's answer"):
            assert await subscription.take(60) == list(EVERYTHING)
        writer.connected()
        assert await subscription.take(60) == list(EVERYTHING)
        writer.committed(journal)
        assert await subscription.take(60) == [Change("tools", "updated", "tool-1")]
    reader.close()
