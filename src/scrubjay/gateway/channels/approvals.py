"""Asks the owner in a chat whether tool calls may run, and reads the answer."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.deliveries import Button
from scrubjay.domain.messages import Message
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.runs import Delivery, Run, Sender
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.channels.owner import owner_chats
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import channels
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

QUESTION = "May I run this?"
ASKED_OWNER = "That needs my owner's approval. I have asked, and will go on here when they answer."
NOBODY_TO_ASK = (
    "That needs my owner's approval, and I have no chat in which to ask. "
    "It waits until the server's operator answers it in the console or over HTTP."
)

# Slack keeps a leading slash for its own commands, so the bare word and `!` work too.
_ANSWER = re.compile(
    r"[/!]?(?:(approve)(?: +#?([0-9a-f]{6}))?[.!]?|deny\b(?: +#([0-9a-f]{6})\b)?[.,:!]?\s*(.*))",
    re.IGNORECASE | re.DOTALL,
)
_CASUAL = re.compile(
    r"(?:(yes|y|yep|yeah)(?:,? please)?|no|n|nope)(?:,? thanks)?(?: +#([0-9a-f]{6}))?[.!]*", re.IGNORECASE
)
_CODE = re.compile(r"deny #([0-9a-f]{6})`? with a reason if you like\.\s*\Z")  # only a question's own last line
# What could end the code block, or hide or reorder part of what the person agrees to.
_DECEIVING = re.compile("[`\x00-\x1f\u200b-\u200f\u2028-\u202e\u2066-\u2069]")


class Answer(NamedTuple):
    approve: bool
    code: str | None  # of the request that it means
    reason: str | None
    casual: bool = False  # a yes or a no, which may be meant for something else


def parse_answer(text: str) -> Answer | None:
    if given := _ANSWER.fullmatch(text):
        return Answer(bool(given[1]), (given[2] or given[3] or "").lower() or None, given[4] or None)
    if given := _CASUAL.fullmatch(text):
        return Answer(bool(given[1]), given[2] and given[2].lower(), None, casual=True)
    return None


def code_in(question: str) -> str | None:
    return found[1] if (found := _CODE.search(question)) else None


def buttons(run: Run) -> tuple[Button, ...]:
    code = code_of(run)
    return Button("Approve", f"approve #{code}", "primary"), Button("Deny", f"deny #{code}", "danger")


def code_of(run: Run) -> str:
    return run.id[-6:]


def _asker(run: Run) -> str:
    sender = run.request.sender
    if sender is None:
        return f"A turn for {_DECEIVING.sub(_escape, run.request.audience or 'you')} needs your approval."
    name = " ".join(re.sub(r"[^\w '-]", " ", sender.name).split())[:64]  # people choose their own names
    place = "a direct chat" if sender.direct else f"the group {sender.chat_id}"
    return f"{name} ({sender.channel}:{sender.id}) asked for this in {place}.".lstrip()


def _calls(asking: Message) -> str:
    calls = [f"{call.name} {call.arguments}" for call in asking.calls if call.id in asking.awaiting]
    return "\n".join(_DECEIVING.sub(_escape, call) for call in calls)


def shows(question: str, asking: Message) -> bool:
    """Whether a question, as a platform quotes it, has all of the calls that wait."""
    return "".join(_calls(asking).split()) in "".join(question.split())


def question(run: Run, messages: Sequence[Message], *, with_code: bool = False) -> str:
    """Shows each call whole: nobody should approve what they could not read."""
    asking = next((message for message in reversed(messages) if message.awaiting), None)
    shown = _calls(asking) if asking else ""
    who = "" if is_for_owner(run.request) else f"{_asker(run)}\n"
    code = f" #{code_of(run)}" if who or with_code else ""
    how = f"Answer `approve{code}`, or `deny{code}` with a reason if you like."
    return f"{who}{QUESTION}\n```\n{shown}\n```\n{how}"


async def approver_chat(tx: Tx, settings: GatewaySettings, run: Run, chat: Delivery | None) -> Delivery | None:
    """Where to ask about a run that replies in `chat`. From now on the owner can answer there, and in `chat`."""
    sender = run.request.sender
    by_owner = chat is not None and sender is not None and sender.owner
    if by_owner and sender and sender.direct:
        found = chat
    else:
        chats = await owner_chats(tx, settings, run.agent_id)
        is_owners = chat and any((each.channel, each.to) == (chat.channel, chat.to) for each in chats)
        found = chat if is_owners or (by_owner and not chats) else next(iter(chats), None)
    if found:
        await channels.note_question(tx, run.id, found)
        if chat and chat != found and sender and not sender.direct:
            await channels.note_question(tx, run.id, chat)
    return found


async def put_to_owner(tx: Tx, settings: GatewaySettings, run: Run, messages: Sequence[Message], now: datetime) -> str:
    """Puts a request to the owner, unless it has been. Returns what to tell the person who asked."""
    if not await channels.was_asked(tx, run.id):
        if (owner := await approver_chat(tx, settings, run, None)) is None:
            return NOBODY_TO_ASK
        await send_notice(tx, owner, question(run, messages), now, run.request.audience or OWNER, buttons(run))
    return ASKED_OWNER


async def tell_withdrawn(tx: Tx, settings: GatewaySettings, run: Run, now: datetime) -> None:
    """Tells the owner that a cancelled run no longer needs the answer that they were asked for."""
    if not is_for_owner(run.request) and await channels.was_asked(tx, run.id):
        for chat in (await owner_chats(tx, settings, run.agent_id))[:1]:
            await send_notice(tx, chat, withdrawal(run), now)


def withdrawal(run: Run) -> str:
    return f"Request #{code_of(run)} was withdrawn, so there is nothing to approve."


def _escape(found: re.Match[str]) -> str:
    return " " if found[0] in "\n\r\t" else f"\\u{ord(found[0]):04x}"


async def open_questions(tx: Tx, chat: Delivery, owner: Sender) -> tuple[list[tuple[Run, str]], list[Run]]:
    """The waiting runs that the chat was asked about, newest first, each with the id of its request.

    Also the runs that were cancelled since the owner last answered.
    """
    chats = [chat, *(replace(chat, to=to, thread=None) for to in (chat.to, owner.id) if owner.direct)]
    waiting, withdrawn = [], []
    for run_id in await channels.questions_in(tx, *chats):
        run = await RUNS.get(tx, run_id)
        pending = (await CONVERSATIONS.lock(tx, run.conversation_id)).pending
        if pending and pending.run_id == run.id:
            waiting.append((run, pending.message_id))
        else:
            await channels.drop_question(tx, run_id)
            withdrawn += [run] if run.status == "cancelled" else []
    return waiting, withdrawn
