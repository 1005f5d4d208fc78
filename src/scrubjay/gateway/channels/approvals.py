"""Asks in a chat whether tool calls may run, and reads the answer."""

import re
from collections.abc import Sequence

from scrubjay.domain.messages import Decider, Message
from scrubjay.domain.runs import Delivery, Run
from scrubjay.engine.runs.approvals import decision
from scrubjay.store import channels
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

_HOW_TO_ANSWER = "Answer `approve`, or `deny` with a reason if you like."

# Slack keeps a leading slash for its own commands, so the bare word and `!` work too.
_ANSWER = re.compile(r"[/!]?(?:(approve)[.!]?|deny\b[.,:!]?\s*(.*))", re.IGNORECASE | re.DOTALL)
# What could end the code block, or hide or reorder part of what the person agrees to.
_DECEIVING = re.compile("[`\x00-\x1f\u200b-\u200f\u2028-\u202e\u2066-\u2069]")


def question(messages: Sequence[Message]) -> str:
    """Shows each call whole: nobody should approve what they could not read."""
    asking = next((message for message in reversed(messages) if message.awaiting), None)
    calls = [f"{call.name} {call.arguments}" for call in asking.calls if call.id in asking.awaiting] if asking else []
    shown = "\n".join(_DECEIVING.sub(_escape, call) for call in calls)
    return f"May I run this?\n```\n{shown}\n```\n{_HOW_TO_ANSWER}"


async def ask_again(tx: Tx, chat: Delivery, message_id: str) -> str:
    """The question of an approval request, which can from now on be answered in this chat."""
    asking = await MESSAGES.get(tx, message_id)
    await channels.note_question(tx, asking.run_id or "", chat)
    return question([asking])


def _escape(found: re.Match[str]) -> str:
    return " " if found[0] in "\n\r\t" else f"\\u{ord(found[0]):04x}"


async def answer(tx: Tx, chat: Delivery, sender_id: str, text: str) -> tuple[Run, Message] | None:
    """If `text` answers the newest open question in the chat: the run that asked, and the decisions for it."""
    given = _ANSWER.fullmatch(text)
    for run_id in await channels.questions_in(tx, chat) if given else ():
        await channels.drop_question(tx, run_id)
        run = await RUNS.get(tx, run_id)
        pending = (await CONVERSATIONS.lock(tx, run.conversation_id)).pending
        if given and pending and pending.run_id == run.id:  # else it was answered somewhere else
            sender = Decider("channel", f"{chat.channel}:{sender_id}")
            return run, await decision(tx, pending.message_id, bool(given[1]), given[2] or None, sender)
    return None
