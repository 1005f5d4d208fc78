"""Runs a tool for a client, with no model and no run."""

from dataclasses import replace

from scrubjay.domain.errors import ScrubjayError, Unavailable
from scrubjay.domain.log_context import current_mask
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput


async def run_directly(tool: RunnableTool, call: Invocation) -> ToolOutput:
    """Runs the tool and commits its effect."""
    current_mask.set(call.mask)
    try:
        output = (await tool.run(call)).masked(call.mask)
        if output.effect and (committed := await call.store.write(output.effect)):
            output = replace(output, text=committed.text)
    except Unavailable:
        raise
    except ScrubjayError as error:
        return ToolOutput(str(error), ok=False).masked(call.mask)
    return replace(output, effect=None).clipped(tool.return_char_limit)
