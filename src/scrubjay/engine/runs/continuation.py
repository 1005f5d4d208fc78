"""What the run that answers an approval request takes over from the run that paused. The two are one turn."""

from msgspec.structs import replace

from scrubjay.domain.records import fields_of
from scrubjay.domain.runs import Delivery, Run, TurnOptions

_DEFAULTS = TurnOptions()
# Kept unless the answer sets them. The other options are about display, so they are the answer's own.
_KEPT = (
    *("max_steps", "timeout", "approval_timeout", "override_system", "client_instructions", "sampling"),
    *("user_instructions", "callback_url", "chain", "metadata"),
)


def continued(paused: Run, answer: Run, *, keep_client_tools: bool = False) -> Run:
    """`answer` in the paused run's context. Only a model or an option that the answer names itself is changed.

    A client that answers its own tools says each time which it offers. Whoever only approves can't know them.
    """
    request = replace(
        paused.request,
        conversation_id=answer.conversation_id,
        requested_model=answer.request.requested_model or paused.request.requested_model,
        thinking=answer.request.thinking or paused.request.thinking,
    )
    if answer.request.key_id:
        request = replace(request, **fields_of(answer.request, "key_id", "key_unlimited"))
    old, new = paused.options, answer.options
    kept = {name: getattr(old, name) for name in _KEPT if getattr(new, name) == getattr(_DEFAULTS, name)}
    if keep_client_tools and not new.client_tools:
        kept |= {"client_tools": old.client_tools, "shadow_tools": old.shadow_tools}
    if keep_client_tools and not new.client_skills:
        kept["client_skills"] = old.client_skills
    # An answer limits the turn's reach only if it brings an address or a message of its own.
    kept["public_only"] = old.public_only or (new.public_only and bool(new.callback_url or answer.inbox[1:]))
    options, delivery = replace(new, **kept), _delivery(paused, answer)
    return replace(answer, request=request, options=options, delivery=delivery, history=paused.history)


def _delivery(paused: Run, answer: Run) -> Delivery | None:
    """Only the owner's own message follows them to the chat in which they answered. Other replies stay put."""
    sender = paused.request.sender
    follows = paused.request.entry == "channel" and sender and sender.owner and sender.direct
    if paused.delivery and paused.delivery.mode != "none" and not follows:
        return paused.delivery
    return answer.delivery or paused.delivery
