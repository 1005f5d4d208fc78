"""When the background worker calls the model, and what it does when that fails or its node goes away."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from scrubjay.domain.messages import new_message
from scrubjay.domain.records import micros, now
from scrubjay.domain.runs import ContextRequest, Sender
from scrubjay.domain.scopes import Scope
from scrubjay.engine.facts.worker import Outcome
from scrubjay.runtime import open_node
from scrubjay.store import fact_queue, facts
from tests.support import facts as fake
from tests.support.postgres import fresh_url
from tests.support.scripted_model import Step
from tests.support.server import MODEL, default_database, environment, with_test_defaults
from tests.support.waiting import until

CONFIG = f'[facts]\n[defaults]\nmodel = "{MODEL}"\n[agents.jay]\n[agents.plain]\nfacts = false\n'


class Site:
    """Nodes with one store, and a clock that the test moves."""

    def __init__(self, home, model):
        self.home, self.model, self.db, self.ahead = home, model, default_database(home), timedelta()

    @asynccontextmanager
    async def open(self, config=CONFIG):
        (self.home / "scrubjay.toml").write_text(with_test_defaults(config))
        environ = environment(self.home, self.model.url)
        async with open_node(self.db, environ=environ, clock=lambda: now() + self.ahead) as self.node:
            self.scope = Scope(self.node.directory.declared_id("jay"))
            yield self.node

    async def say(self, *texts, agent="jay"):
        for text in texts:
            await self.node.run_agent_turn(await self.node.build_run_context(agent), text)

    async def texts(self, scope=None):
        return [fact.text for fact in await facts.of_scopes(self.node.store, [(scope or self.scope).id])]

    async def waiting(self):
        return await fact_queue.count(self.node.store, self.scope.id)

    async def settled(self, **later):
        """Moves the clock, and returns when nothing is due or being read."""
        self.ahead += timedelta(**later)
        self.node.facts.wake()
        at_work = "SELECT 1 FROM fact_jobs WHERE holder IS NOT NULL OR (due_at <= ?1 AND blocked_until <= ?1)"

        async def idle():
            return not await self.node.store.rows(at_work, micros(now() + self.ahead))

        await until(idle)


@pytest.fixture
def site(tmp_path, model):
    return Site(tmp_path, model)


async def test_a_steady_chat_takes_at_most_one_call_for_four_messages(site, model):
    async with site.open() as node:
        for number in range(23):
            await site.say(f"My item{number} is number {number}.")
            await site.settled(minutes=2)
        assert len(await site.texts()) == 20 and len(fake.fact_calls(model)) <= 4
        waiting = await fact_queue.waiting_messages(node.store, [site.scope.id], 2)
        assert [message.text for message in waiting] == ["My item21 is number 21.", "My item22 is number 22."]

        await site.settled(minutes=4)
        assert len(await site.texts()) == 23
        assert [(await node.build_run_context(name)).recall for name in ("jay", "plain")] == [5, 0]
        await site.say("My city is Lisbon.", agent="plain")
        assert not await node.store.rows("SELECT 1 FROM fact_sources WHERE scope_id <> ?", site.scope.id)


async def test_it_backs_off_and_catches_up_in_whole_batches(site, model):
    async with site.open():
        model.answer = lambda request: Step(fail=401) if fake.is_about_facts(request) else None
        for number in range(12):
            await site.say(f"My item{number} is here.")
            await site.settled()
        assert len(fake.fact_calls(model)) == 1

        model.answer = fake.answer
        await site.settled(minutes=6)
        assert len(await site.texts()) == 12
        assert [call.count("My item") for call in fake.fact_calls(model) if "My item" in call] == [10, 10, 2]


async def test_a_bad_message_is_set_aside_but_a_bad_model_loses_none(site, model):
    def choking_on(word):
        return lambda request: (
            Step(text="No.") if fake.is_about_facts(request) and word in str(request) else fake.answer(request)
        )

    async with site.open():
        await site.say("My city is Lisbon.", "My drink is poison.", "My pet is Rex.")
        model.answer = choking_on("")
        for _ in range(9):
            await site.settled(days=1)
        assert await site.waiting() == 3

        model.answer = choking_on("poison")
        for text in ("My car is red.", "My bike is blue."):
            await site.say(text)
            for _ in range(3):
                await site.settled(days=1)
        assert len(await site.texts()) == 4 and await site.waiting() == 0


async def test_a_batch_that_was_cut_off_is_read_after_a_restart(site, model):
    if site.db == ":memory:":
        pytest.skip("A store in memory doesn't outlast its node.")
    async with site.open() as node:
        await site.say("My city is Lisbon.")
        model.answer = lambda request: Step(gate="never")
        site.ahead += timedelta(minutes=6)
        node.facts.wake()
        await until(lambda: fake.fact_calls(model))
        await node.facts.close()
        # What a killed node leaves: its hold on the job.
        await node.store.write(lambda tx: fact_queue.hold(tx, site.scope.id, "gone", 2**62, 0, asked=True))
        if node.store.dialect == "postgres":
            await node.store.write(lambda tx: fact_queue.renew(tx, site.scope.id, "gone", 1))
    model.answer = fake.answer
    async with site.open():
        await until(site.texts)


async def test_two_nodes_read_each_message_once(site, model):
    site.db, model.latency = fresh_url(), 0.02
    async with site.open() as first, site.open() as second:
        await site.say(*(f"My item{number} is here." for number in range(14)))
        await asyncio.gather(*(node.facts.catch_up(node.store, site.scope, Outcome()) for node in (first, second)))
        assert len(await site.texts()) == 14
        assert sum(call.count("My item") for call in fake.fact_calls(model)) == 14


async def test_a_backup_and_a_copy_to_postgres_keep_facts_and_what_waits(site, model, tmp_path):
    site.db, backup, target = str(tmp_path / "old.db"), str(tmp_path / "backup.db"), fresh_url()
    async with site.open() as node:
        await site.say("My city is Lisbon.")
        await node.facts.catch_up(node.store, site.scope, Outcome())
        await site.say("My pet is Rex.")
    for args in (["backup", backup, "--db", site.db], ["db", "copy", backup, target]):
        command, env = [sys.executable, "-m", "scrubjay", *args], environment(tmp_path)
        await asyncio.to_thread(subprocess.run, command, env=env, check=True)
    site.db = target
    async with site.open():
        await site.settled(minutes=6)
        assert await site.texts() == [fake.wording("city", "Lisbon"), fake.wording("pet", "Rex")]


async def test_a_local_model_is_left_to_turns_until_there_is_a_lull(site, model):
    config = CONFIG.replace("[facts]", f'[providers.lmstudio]\nbase_url = "{model.url}"\n[facts]\nafter_messages = 1')
    async with site.open(config.replace("[agents.jay]", '[agents.jay]\nfacts_model = "lmstudio/small"')) as node:
        await site.say("My city is Lisbon.")
        await site.settled(seconds=20)
        turn = asyncio.create_task(site.say("WAIT turn", agent="plain"))
        await until(lambda: node.engine.running)
        await site.settled(seconds=60)
        assert not fake.fact_calls(model)

        model.release("turn")
        await turn
        await until(lambda: not node.engine.running)
        await site.settled(seconds=20)
        assert await site.texts() == [fake.wording("city", "Lisbon")]


async def test_turning_facts_off_drops_what_waits(site, model):
    if site.db == ":memory:":
        pytest.skip("A store in memory doesn't outlast its node.")
    async with site.open():
        await site.say("My city is Lisbon.")
    async with site.open(CONFIG.replace("[agents.jay]", "facts = false\n[agents.jay]")):
        await site.settled(minutes=6)
        assert await site.waiting() == 0 and not fake.fact_calls(model)


@pytest.mark.parametrize("audience", ["group:telegram:group:-1", ""])
async def test_the_model_is_told_who_speaks_and_what_they_were_asked(site, audience):
    """Where people share the owner's conversation, too."""
    async with site.open() as node:
        sender = Sender("telegram", "42", "42", not audience, user_id="telegram:42", name="Bo")
        ctx = await node.contexts.build(
            node.store, ContextRequest("jay", entry="channel", audience=audience, sender=sender)
        )
        for text in ("SAY Where do you live?", "In Porto."):
            line = f"Bo (42): {text}".replace(": SAY", ": Hi\n  SAY") if audience else text
            await node.run_agent_turn(ctx, [new_message("user", line, sender_id="telegram:42")])
        reader = await node.facts.reader(node.store, ctx.scope)
        pieces = await reader.batch_of(await fact_queue.next_up(node.store, ctx.scope.id, 10), 10)
        said = await reader.statement(pieces[-1])
        assert (said.speaker, said.question, said.text) == ("Bo", "Where do you live?", "In Porto.")
