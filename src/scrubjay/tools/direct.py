"""Runs a tool for a client, with no model and no run."""

from dataclasses import replace

from scrubjay.domain.errors import ScrubjayError, Unavailable
from scrubjay.domain.text import clean, clip
from scrubjay.tools.ready import Invocation, Outcome, ReadyTool


async def run_directly(tool: ReadyTool, call: Invocation) -> Outcome:
    """The outcome, with its effect committed."""
    try:
        outcome = await tool.run(call)
        if outcome.effect and (committed := await call.store.write(outcome.effect)):
            outcome = replace(outcome, text=committed.text)
    except Unavailable:
        raise
    except ScrubjayError as error:
        return Outcome(str(error), ok=False)
    data = outcome.data if len(outcome.text) <= tool.return_char_limit else None
    return replace(outcome, text=clip(clean(outcome.text), tool.return_char_limit), data=data, effect=None)
