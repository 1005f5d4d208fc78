"""Takes the owner's answer to an approval request: typed, or given with a button."""

from datetime import timedelta

from msgspec.structs import replace

from scrubjay.domain.messages import Decider
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.runs import Run
from scrubjay.domain.scopes import OWNER
from scrubjay.engine.engine import Engine
from scrubjay.engine.runs.approvals import decision
from scrubjay.gateway.channels import approvals
from scrubjay.gateway.channels.adapter import Quote
from scrubjay.gateway.channels.announcements import may_be_seen
from scrubjay.gateway.channels.approvals import Answer
from scrubjay.gateway.channels.arrival import Arrival
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.turns import enqueue
from scrubjay.store import channels, outbox
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Tx

MAX_RELISTED = 5
STILL_FRESH = timedelta(minutes=10)  # for so long, a "yes" may be meant for what the agent said before a request
_LOOK_BACK = 20  # deliveries

_SEVERAL = "I have sent you more than one request. Answer with the code of the one you mean."
_UNCLEAR = "I can't be sure that you mean this request. Use its buttons, or answer as it says."


class OwnersAnswer:
    """`waiting` and `withdrawn` are the chat's open questions."""

    def __init__(self, tx: Tx, arrival: Arrival, waiting: list[tuple[Run, str]], withdrawn: list[Run]) -> None:
        self._tx, self._arrival, self._waiting, self._withdrawn = tx, arrival, waiting, withdrawn

    async def understood(self, answer: Answer, conversation_id: str | None) -> Answer | None:
        """Adds the code of the request that the answer clearly means. None if it is an ordinary message."""
        if answer.code or not self._waiting:
            return answer if answer.code or (self._withdrawn and not answer.casual) else None
        quote = self._arrival.message.reply_to
        if quote and (code := await self._quoted_code(quote)):
            return answer._replace(code=code)
        if not answer.casual:
            return answer
        newest = self._waiting[0][0]
        asked_last, clear = (approvals.QUESTION in quote.text, False) if quote else await self._how_asked(newest)
        if clear and len(self._waiting) == 1 and not self._withdrawn:
            return answer._replace(code=approvals.code_of(newest))
        paused_here = any(run.conversation_id == conversation_id for run, _ in self._waiting)
        return answer if asked_last or paused_here else None

    async def _quoted_code(self, quote: Quote) -> str | None:
        """Of the request that the answer replies to. One of the owner's own shows no code, but it shows its calls."""
        if not quote.from_bot or approvals.QUESTION not in quote.text:
            return None
        if code := approvals.code_in(quote.text):
            return code
        shown = [
            approvals.code_of(run)
            for run, request_id in self._waiting
            if is_for_owner(run.request) and approvals.shows(quote.text, await MESSAGES.get(self._tx, request_id))
        ]
        return shown[0] if len(shown) == 1 else None

    async def _how_asked(self, run: Run) -> tuple[bool, bool]:
        """Whether the request is the agent's last message here, and whether a bare "yes" can mean nothing else."""
        arrival, buttons = self._arrival, approvals.buttons(run)
        sent = [each for each in await outbox.newest(self._tx, arrival.lanes, _LOOK_BACK) if may_be_seen(each)]
        said = [each for each in sent if each.buttons == buttons or (each.run_id and arrival.is_here(each.delivery))]
        if not said or said[0].buttons != buttons:
            return False, False
        sender = run.request.sender
        if run.request.entry == "channel" and sender and sender.owner:
            return True, True  # they wrote after whatever came before
        earlier = next((each for each in said if not each.buttons), None)
        return True, earlier is None or arrival.now - earlier.created_at > STILL_FRESH

    async def take(self, engine: Engine, answer: Answer) -> Run | None:
        tx, arrival, waiting = self._tx, self._arrival, self._waiting
        meant = [each for each in waiting if answer.code in (None, approvals.code_of(each[0]))]
        if not meant:
            gone = [run for run in self._withdrawn if answer.code in (None, approvals.code_of(run))]
            stale = f"No request #{answer.code} is waiting. It may have been answered already."
            await arrival.notify(tx, approvals.withdrawal(gone[0]) if gone else stale)
            return None
        # Other people decide when their requests arrive and go, so a bare answer could be taken for the wrong one.
        several = len(waiting) + len(self._withdrawn) > 1
        if not answer.code and (answer.casual or (several and not all(is_for_owner(r.request) for r, _ in waiting))):
            await self._ask_again(_SEVERAL if several else _UNCLEAR)
            return None
        asked, request_id = meant[0]
        await channels.drop_question(tx, asked.id)
        by = Decider("channel", f"{arrival.account}:{arrival.sender.id}")
        decisions = await decision(tx, request_id, answer.approve, answer.reason, by)
        request = replace(asked.request, conversation_id=asked.conversation_id, session_key=None)
        chat = arrival.chat if is_for_owner(asked.request) else None
        run = await enqueue(engine, tx, request, [decisions], chat, asked.options)
        to = run.delivery and run.delivery.to
        if to not in (arrival.chat.to, arrival.sender.id) and (to or not chat):
            await arrival.notify(tx, "Approved." if answer.approve else "Denied.")
        return run

    async def _ask_again(self, why: str) -> None:
        tx, arrival = self._tx, self._arrival
        await arrival.notify(tx, why)
        for run, request_id in reversed(self._waiting[:MAX_RELISTED]):
            text = approvals.question(run, [await MESSAGES.get(tx, request_id)], with_code=True)
            audience = run.request.audience or OWNER
            await send_notice(tx, arrival.chat, text, arrival.now, audience, approvals.buttons(run))
