"""Finds the conversation that a client's history belongs to, and where the two part ways.

A request deletes at most the last turn, if it plainly regenerates or edits that. Otherwise the chat branches.
"""

from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from scrubjay.domain.chats import ChatMark, Exchange, is_same_reply, reply_digest
from scrubjay.domain.events import produced
from scrubjay.domain.messages import spoken_text
from scrubjay.domain.records import now
from scrubjay.domain.runs import Run
from scrubjay.store import chats, messages
from scrubjay.store.sql import Sql

_LOOK_BACK = 20  # exchanges, for one that the agent took part in
_REGENERATED_WITHIN = timedelta(hours=1)  # after that, the same first message opens another chat
_MAX_TWINS = 100


class Match(NamedTuple):
    conversation_id: str | None = None  # None: a new one
    left: Sequence[Run] = ()  # what the conversation has and the client lacks, oldest first
    missed: Sequence[Exchange] = ()  # what the client has and the conversation lacks
    replaces: bool = False  # `left` is deleted, and not kept in a branch
    twins: tuple[str, ...] = ()


def _mark(run: Run) -> ChatMark:
    assert run.options.chat
    return run.options.chat


def _continues(run: Run) -> bool:
    return (run.answers is not None or run.options.continues_reply) and run.options.chat is None


def _of_chat(runs: Sequence[Run]) -> list[Run]:
    """The chat's own turns. What reached the conversation by another way, such as a reminder, is not the client's."""
    own: list[Run] = []
    inside = False
    for run in runs:
        inside = run.options.chat is not None or (inside and _continues(run))
        own += [run] if inside else []
    return own


async def _from(sql: Sql, run: Run) -> list[Run]:
    return _of_chat([run, *await chats.runs_after(sql, run)])


async def _said(sql: Sql, run: Run) -> list[str]:
    """What the agent said in each step. The client may not have seen the rest of a turn that paused for approval."""
    return [spoken_text(each) for each in produced(await messages.of_run(sql, run.id)) if each.role == "assistant"]


async def same_turns(sql: Sql, exchange: Exchange) -> list[Run]:
    """The runs that were sent the same message after the same history, newest first."""
    found = await chats.marked(sql, "input", exchange.mark.input)
    return [run for run in found if exchange.has_id or _mark(run).parent == exchange.mark.parent]


def _is_one_turn(runs: Sequence[Run]) -> bool:
    return sum(run.options.chat is not None for run in runs) == 1


def _has_system(run: Run, new: Exchange) -> bool:
    """A front end may ask for a title by sending the first message again, under a prompt of its own."""
    return (run.options.client_instructions or run.options.user_instructions) == new.system


async def _last_shared(sql: Sql, past: Sequence[Exchange]) -> tuple[Run, Match] | None:
    """The run of the newest exchange that the agent took part in, and how its conversation goes on from there."""
    for index in reversed(range(max(0, len(past) - _LOOK_BACK), len(past))):
        exchange = past[index]
        found = await chats.marked(sql, "input", exchange.mark.input)
        exact = [run for run in found if exchange.has_id or _mark(run).before == exchange.mark.before]
        # A client that leaves out its oldest messages has no exact match. Then the reply must agree.
        for run in exact or (found if exchange.reply else ()):
            if (exchange.has_id and len(exact) == 1) or is_same_reply(await _said(sql, run), exchange.reply):
                return run, Match(run.conversation_id, _of_chat(await chats.runs_after(sql, run)), past[index + 1 :])
        for run in exact[:1]:
            if exchange.has_id:
                return run, Match(run.conversation_id, _of_chat(await chats.runs_after(sql, run)), past[index + 1 :])
            left = await _from(sql, run)  # the user has gone back to an earlier version of the reply, or rewritten it
            return run, Match(run.conversation_id, left, past[index:], _is_one_turn(left))
    return None


async def match_branch(
    sql: Sql, past: Sequence[Exchange], new: Exchange, same: Sequence[Run], current_id: str | None = None
) -> Match:
    """`same` are the new message's `same_turns`. `current_id` is the current branch of a chat that has an id."""
    if found := await _last_shared(sql, past):
        shared, match = found
        if not match.left and not (same := [run for run in same if run.created_at > shared.created_at]):
            return match
    else:
        unanswered = list(takewhile(lambda each: not each.reply, reversed(past)))[::-1]
        match = Match(current_id, (), unanswered if current_id else past)
    # With ids, an edit keeps its message's. A new one may be from a tab that has fallen behind, or be sent alone.
    siblings = same or (() if new.has_id else await chats.marked(sql, "parent", new.mark.parent))
    if not siblings:
        return match
    left = max([await _from(sql, run) for run in siblings], key=lambda runs: runs[-1].created_at)
    if not (past or new.has_id):  # a lone message may be any request of the front end's own
        plain = bool(same) and _has_system(left[0], new)
    else:  # with no id, the siblings may be of other chats
        plain = bool(same or current_id) or len(siblings) == 1
    missed = past[max(0, len(past) - _mark(left[0]).imported) :]
    return Match(left[0].conversation_id, left, missed, plain and _is_one_turn(left))


async def _last_turn(sql: Sql, runs: Sequence[Run], reply: str | None) -> Run | None:
    """The first of them that its chat ends with, and whose reply is this one if one is given."""
    for run in runs:
        if not _of_chat(await chats.runs_after(sql, run, limit=100)):
            said = await _said(sql, run)
            if reply is None or (is_same_reply(said, reply) and (reply or not any(said))):
                return run
    return None


async def turn_with_reply(sql: Sql, same: Sequence[Run], reply: str) -> Run | None:
    """The one of `same_turns` that its chat ends with, if the agent wrote this reply in it."""
    run = await _last_turn(sql, same, reply)
    return run if run and any(await _said(sql, run)) else None


async def _opening(sql: Sql, same: Sequence[Run], past: Sequence[Exchange], new: Exchange) -> Match:
    """The same first message again may be a regeneration or another chat, and nothing tells which.

    It takes the old one's place, and notes the old reply. Should that chat go on after all, it is then known by it.
    """
    recent = [run for run in same if run.finished and now() - run.created_at < _REGENERATED_WITHIN]
    if (run := await _last_turn(sql, recent, None)) is None or not _has_system(run, new):
        return Match(missed=past)
    twins = (*_mark(run).twins, reply_digest("".join(await _said(sql, run))))
    return Match(run.conversation_id, await _from(sql, run), past, True, twins[-_MAX_TWINS:])


async def match_by_history(
    sql: Sql, past: Sequence[Exchange], new: Exchange, same: Sequence[Run], *, keep_openings: bool
) -> Match:
    """For a chat with no id. Where it may be either of two, the choice that takes nothing away wins."""
    previous = await chats.marked(sql, "input", past[-1].mark.input) if past else []
    exact = [run for run in previous if _mark(run).before == past[-1].mark.before]
    last = await _last_turn(sql, exact, past[-1].reply) if exact else None
    if last and not (same and same[0].created_at > last.created_at):
        return Match(last.conversation_id)
    if previous and past[-1].reply:
        if same:
            return await match_branch(sql, past, new, same)
        if siblings := await chats.marked(sql, "parent", new.mark.parent):
            twins = sum(_mark(run).twins.count(reply_digest(past[-1].reply)) for run in exact)
            if len({run.conversation_id for run in siblings}) <= twins:
                return Match(missed=past)
            return await match_branch(sql, past, new, same)
        # The client has left out its oldest messages, or shows another version of a reply after the first.
        if len(past) > 1 and await _last_turn(sql, exact, None):
            return await match_branch(sql, past, new, same)
        if last := await _last_turn(sql, previous, past[-1].reply):
            return Match(last.conversation_id)
    for index in reversed(range(max(0, len(past) - _LOOK_BACK), len(past) - 1)):  # another model answered in between
        if last := await _last_turn(sql, await same_turns(sql, past[index]), past[index].reply):
            return Match(last.conversation_id, (), past[index + 1 :])
    if same and _mark(same[0]).imported < len(past):  # it is not its chat's first turn
        return await match_branch(sql, past, new, same)
    return await _opening(sql, () if keep_openings else same, past, new)
