"""Sends, retries, cancels, approvals and restarts in any order, against a real store."""

import asyncio
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from scrubjay.domain.errors import ApprovalPending
from scrubjay.domain.messages import Decision, new_message
from scrubjay.runtime import open_node
from scrubjay.store import blocks, runs
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.tools.function_tools import function_tool
from tests.support.server import MODEL, default_database, environment, with_test_defaults
from tests.support.waiting import until

CONFIG = f'[agents.a]\nmodel = "{MODEL}"\nworkspace = false\nskills = false\ntools = {{ ask = ["risky"] }}\n'
STEPS = {
    "edit": 'CALL memory_insert {"label": "human", "new_string": "<MARK>"}',
    "touch": 'CALL touch {"mark": "MARK"}',
    "risky": 'CALL risky {"mark": "MARK"}',
    "slow": "SLEEP 0.02",
}


class Machine(RuleBasedStateMachine):
    def __init__(self, model):
        super().__init__()
        self.folder, self.loop = tempfile.TemporaryDirectory(), asyncio.Runner()
        home = Path(self.folder.name)
        (home / "scrubjay.toml").write_text(with_test_defaults(CONFIG))
        self.db, self.environ = (
            default_database(home).replace(":memory:", str(home / "db")),
            environment(home, model.url),
        )
        self.sent, self.cancelled, self.touched, self.approved = {}, set(), Counter(), set()
        self.loop.run(self.open())

    async def open(self):
        async def touch(mark: str) -> str:
            self.touched[mark] += 1
            await asyncio.sleep(0.01)
            return mark

        self.cleanup = AsyncExitStack()
        tools = [function_tool(touch, name) for name in ("touch", "risky")]
        opening = open_node(self.db, environ=self.environ, begin=False, tool_sources=[lambda agent: tools])
        self.runtime = await self.cleanup.enter_async_context(opening)
        await self.runtime.begin()

    async def submit(self, message, key=None):
        return (await self.runtime.engine.submit(await self.runtime.build_run_context("a"), [message], key=key)).run

    async def answer(self, approve):
        if pending := (await self.runtime.build_run_context("a")).conversation.pending:
            (call,) = (await MESSAGES.get(self.runtime.store, pending.message_id)).calls
            self.approved |= {call.arguments.split('"')[3]} if approve else set()
            return await self.submit(new_message("approval", [Decision(call.id, approve)]))
        return None

    @rule(kinds=st.lists(st.sampled_from(sorted(STEPS)), max_size=3))
    def send(self, kinds):
        key = f"m{len(self.sent)}"
        steps = [STEPS[kind].replace("MARK", f"{key}-{n}-{kind}") for n, kind in enumerate(kinds)]
        text = "\n".join([*steps, f"SAY {key}"])
        with suppress(ApprovalPending):
            self.sent[key] = text, self.loop.run(self.submit(new_message("user", text, otid=key), key)).id

    @precondition(lambda self: self.sent)
    @rule(pick=st.integers(0, 20))
    def retry(self, pick):
        text, run_id = self.sent[key := f"m{pick % len(self.sent)}"]
        assert self.loop.run(self.submit(new_message("user", text, otid=key), key)).id == run_id

    @precondition(lambda self: self.sent)
    @rule(back=st.integers(0, 3))
    def cancel(self, back):
        async def cancel():
            stored = await RUNS.select(self.runtime.store)
            await self.runtime.engine.cancel(self.runtime.store, stored[-1 - back % len(stored)].id)

        self.loop.run(cancel())

    @rule(approve=st.booleans())
    def decide(self, approve):
        self.loop.run(self.answer(approve))

    @rule(milliseconds=st.sampled_from([1, 4, 15, 40]))
    def let_time_pass(self, milliseconds):
        self.loop.run(asyncio.sleep(milliseconds / 1000))

    @rule()
    def crash(self):
        # Closing stops every turn where it stands, and commits nothing for it.
        self.loop.run(self.cleanup.aclose())
        self.loop.run(self.open())

    async def settled(self):
        conversation = (await self.runtime.build_run_context("a")).conversation
        waiting = await runs.queue_of(self.runtime.store, conversation.id)
        return not await self.answer(True) and not waiting

    async def check(self):
        await until(self.settled)
        store, ctx = self.runtime.store, await self.runtime.build_run_context("a")
        log, ran = await MESSAGES.select(store), await RUNS.select(store)
        assert {run.status for run in ran} <= {"completed", "cancelled"}
        assert sorted(m.otid for m in log if m.role == "user") == sorted(self.sent)

        replies = [m.text for m in log if m.role == "assistant" and m.text]
        assert replies == [key for key in self.sent if key in replies]
        assert len(replies) == len(self.sent) - sum(run.status == "cancelled" for run in ran)

        calls, results = [c for m in log for c in m.calls], [r for m in log if m.role == "tool" for r in m.results]
        assert [call.id for call in calls] == [result.call_id for result in results]
        memory = "".join(block.value for block in await blocks.of_agent(store, ctx.agent.id))
        assert memory.count("<") == len({r.call_id for r in results if r.name == "memory_insert" and r.ok})
        assert set(self.touched.values()) <= {1}
        assert {mark for mark in self.touched if mark.endswith("risky")} <= self.approved
        assert (await self.runtime.run_agent_turn(ctx, "SAY fine")).text == "fine"

    def teardown(self):
        try:
            self.loop.run(self.check())
        finally:
            self.loop.run(self.cleanup.aclose())
            self.loop.close()
            self.folder.cleanup()


def test_nothing_is_lost_repeated_or_reordered(model):
    run_state_machine_as_test(lambda: Machine(model), settings=settings(max_examples=25, stateful_step_count=20))
