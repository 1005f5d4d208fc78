"""Accepts a turn, or recognises it as a repeat of one that was accepted before."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from scrubjay.context.conversation_lookup import check_audience, find_conversation
from scrubjay.context.run_context import RunContext
from scrubjay.domain.attachments import decoded, is_unread, map_images
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import ApprovalPending, Busy, Invalid, Malformed, ScrubjayError, TooMany
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.omissions import images_of
from scrubjay.domain.records import micros, new_id, now
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.domain.scopes import Scope
from scrubjay.engine.conversations import create_conversation
from scrubjay.engine.open_calls import answers_in
from scrubjay.engine.runs import approvals
from scrubjay.engine.runs.approvals import ALL_RIGHTS, AnswerRights
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.continuation import continued
from scrubjay.engine.runs.feed import Feed
from scrubjay.engine.runs.handle import RunHandle
from scrubjay.engine.runs.queue import Queue
from scrubjay.store import agents, runs, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS, QueueEntry
from scrubjay.store.sql import Store, Tx

DEFAULT_OPTIONS = TurnOptions()
RESEND_WINDOW = timedelta(minutes=15)
_CONTINUE = "[keep-alive] Go on with the turn that was cut short."


def new_run(
    request: ContextRequest,
    messages: Sequence[Message],
    options: TurnOptions,
    delivery: Delivery | None,
    key: str | None,
    fingerprint: str | None = None,
) -> Run:
    """A run that is yet to be accepted. `request.agent` is an id."""
    if not messages and not options.handoff:
        raise Malformed("A turn needs at least one message.")
    if any(message.role == "approval" for message in messages[1:]):
        raise Invalid("An approval must be the request's first message, and its only approval.")
    if any(is_unread(part) for message in messages for part in message.parts):
        raise Invalid("A file can't be sent this way. Send it in a message of its own request.")
    return Run(
        id=new_id("run"),
        agent_id=request.agent,
        conversation_id=request.conversation_id or "",
        request=request,
        options=options,
        delivery=delivery,
        key=key,
        fingerprint=fingerprint,
        inbox=tuple(map_images(message, decoded) if images_of(message) else message for message in messages),
    )


async def conversation_for(tx: Tx, request: ContextRequest) -> Conversation:
    """The request's conversation, locked. It is made if this is the first turn of its session, or of its audience."""
    if request.conversation_id:
        return check_audience(await CONVERSATIONS.lock(tx, request.conversation_id), request.audience)
    audience, found = await find_conversation(tx, request.agent, request)
    if found is None:
        await scopes.lock(tx, scope := Scope(request.agent, audience))  # so two first messages make one conversation
        _, found = await find_conversation(tx, request.agent, request)
    if found is None:
        id = new_id("conv") if request.session_key else scope.main_conversation_id
        new = Conversation(id=id, agent_id=request.agent, audience=audience, session_key=request.session_key)
        return await create_conversation(tx, new)
    return await CONVERSATIONS.lock(tx, found.id)


def _is_answer(run: Run) -> bool:
    return bool(run.inbox) and run.inbox[0].role == "approval"


async def _same_request(tx: Tx, run: Run, resend: bool) -> Run | None:
    if run.key and (keyed := await runs.with_key(tx, run.conversation_id, run.key)):
        return keyed
    if resend and run.fingerprint:
        return await runs.undelivered(tx, run.conversation_id, run.fingerprint, micros(now() - RESEND_WINDOW))
    return None


async def _same_answer(tx: Tx, conversation: Conversation, run: Run) -> Run | None:
    """The earlier run, if this one only answers calls that were answered so before."""
    if not _is_answer(run) or len(run.inbox) > 1:
        return None
    waiting = (await MESSAGES.get(tx, conversation.pending.message_id)).awaiting if conversation.pending else ()
    if set(waiting) & set(answers_in(run.inbox[0])):
        return None
    return await approvals.answered_before(tx, conversation, run.inbox[0])


class Inbox:
    """Accepts and follows runs. It doesn't execute them, so the engine's own tools and hooks can be built on it."""

    def __init__(self, queue: Queue, depth: int) -> None:
        self._queue, self._depth = queue, depth

    async def enqueue(
        self,
        tx: Tx,
        request: ContextRequest,
        messages: Sequence[Message],
        options: TurnOptions = DEFAULT_OPTIONS,
        delivery: Delivery | None = None,
        key: str | None = None,
        refusal: ScrubjayError | None = None,
    ) -> Run:
        """Accepts a turn inside the caller's commit. Its context is built when it starts."""
        tx = tx.within(request.project)
        request = replace(request, agent=(await agents.resolve(tx, request.agent)).id)
        return await self.accept(tx, new_run(request, messages, options, delivery, key), refusal=refusal)

    def follow(self, store: Store, run: Run) -> RunHandle:
        return RunHandle(store, run, Feed() if run.finished else self._queue.feed(run.id))

    async def accept(
        self,
        tx: Tx,
        run: Run,
        ctx: RunContext | None = None,
        *,
        resend: bool = False,
        rights: AnswerRights = ALL_RIGHTS,
        refusal: ScrubjayError | None = None,
    ) -> Run:
        """Stores the run and starts it if its conversation is free. For a repeat, returns the earlier run instead.

        `refusal` is raised if this would start a turn. An answer is always taken, so that its calls get results.
        """
        conversation = await conversation_for(tx, run.request)
        if not run.conversation_id or run.request.audience is None:
            request = replace(run.request, conversation_id=conversation.id, audience=conversation.audience)
            run = replace(run, conversation_id=conversation.id, request=request)
        earlier = await _same_request(tx, run, resend) or await _same_answer(tx, conversation, run)
        if _is_answer(run):  # its context is the paused run's, and is built when it starts
            ctx = None
        elif refusal and (earlier is None or earlier.status == "failed"):
            raise refusal
        elif ctx:
            run = replace(run, inbox=tuple(replace(message, timezone=ctx.timezone) for message in run.inbox))
        if earlier is None:
            commit = Commit(tx, conversation, run)
            if _is_answer(run):
                await self._take_answer(commit, rights)
            elif (pending := conversation.pending) and not rights.server_tools and not run.options.steer:
                asked = await MESSAGES.get(tx, pending.message_id)
                raise ApprovalPending(asked.id, answerable=not approvals.awaits_server_tool(asked))
            return await self._add(commit, ctx)
        if earlier.status == "failed":
            return await self.resume(Commit(tx, conversation, earlier), ctx)
        if earlier.status == "cancelled" and _is_answer(run) and not (run.key and run.key == earlier.key):
            # The calls have their results already, so the same answer again can only mean "go on".
            run = replace(continued(earlier, run), inbox=(new_message("user", _CONTINUE),))
            return await self._add(Commit(tx, conversation, run), ctx)
        return earlier

    async def _add(self, commit: Commit, ctx: RunContext | None) -> Run:
        position, node = await self._take_position(commit, ctx, answering=_is_answer(commit.run))
        await commit.save_new()
        runs.join_queue(commit.tx, commit.run, position, node)
        return commit.run

    async def resume(self, commit: Commit, ctx: RunContext | None) -> Run:
        """Queues an ended run again."""
        commit.change_run(status="created", stop_reason=None, error=None, completed_at=None, idle_recoveries=0)
        position, node = await self._take_position(commit, ctx)
        await commit.save()
        runs.join_queue(commit.tx, commit.run, position, node)
        return commit.run

    async def _take_position(
        self, commit: Commit, ctx: RunContext | None, answering: bool = False
    ) -> tuple[int, str | None]:
        """The run's position, and this node's id if it starts at once. An answer goes ahead of all that wait."""
        entries = await runs.queue_of(commit.tx, commit.conversation.id)
        if answering:
            position = entries[0].position - 1 if entries else 0
        else:
            self._check_room(commit.conversation, entries, commit.run)
            position = entries[-1].position + 1 if entries else 1
        if not self._queue.open or ((entries or commit.conversation.pending) and not answering):
            return position, None
        await self._queue.start(commit, ctx)
        return position, self._queue.node

    def _check_room(self, conversation: Conversation, entries: Sequence[QueueEntry], run: Run) -> None:
        # A chat can't send again, so its turn waits.
        if conversation.pending and run.request.entry != "channel" and not run.options.steer:
            raise ApprovalPending(conversation.pending.message_id)
        if entries and self._depth == 0:
            raise Busy(conversation.id, entries[0].run_id)
        if len(entries) > self._depth:
            raise TooMany(f"{self._depth} turns are already waiting in this conversation. Try again later.")

    async def _take_answer(self, commit: Commit, rights: AnswerRights) -> None:
        pending = commit.conversation.pending
        if pending is None:
            raise Invalid("No tool call is currently awaiting approval. Send an ordinary message instead.")
        answer, *rest = commit.run.inbox
        asked = await MESSAGES.get(commit.tx, pending.message_id)
        approvals.check_rights(asked, rights)
        commit.change_run(inbox=(approvals.checked_answer(asked, answer), *rest), answers=pending.message_id)
        if paused := await RUNS.find(commit.tx, pending.run_id):
            commit.run = continued(paused, commit.run, keep_client_tools=not asked.client_calls)
        commit.change_conversation(pending=None)
