"""Runs a tool for a client, with no model and no run."""

from dataclasses import replace

from scrubjay.domain.errors import ScrubjayError, Unavailable
from scrubjay.domain.log_context import current_mask
from scrubjay.tools.ready import Invocation, Outcome, ReadyTool


async def run_directly(tool: ReadyTool, call: Invocation) -> Outcome:
    """The outcome, with its effect committed."""
    current_mask.set(call.mask)
    try:
        outcome = (await tool.run(call)).masked(call.mask)
        if outcome.effect and (committed := await call.store.write(outcome.effect)):
            outcome = replace(outcome, text=committed.text)
    except Unavailable:
        raise
    except ScrubjayError as error:
        return Outcome(str(error), ok=False).masked(call.mask)
    return replace(outcome, effect=None).clipped(tool.return_char_limit)
