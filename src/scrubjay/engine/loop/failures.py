"""Ends a run that can't go on. The user's message is kept, and the run says why."""

import logging

from msgspec.structs import replace

from scrubjay.domain.budgets import OverBudget
from scrubjay.domain.errors import ModelError, ScrubjayError
from scrubjay.domain.log_context import current_mask
from scrubjay.domain.messages import new_message
from scrubjay.domain.omissions import images_of, without_images
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import RunError, StopReason
from scrubjay.domain.text import clean
from scrubjay.engine.loop.forgotten import without_forgotten
from scrubjay.engine.loop.model_call import ModelCall, SystemPromptTooLarge, trace_of
from scrubjay.engine.open_calls import open_calls
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.store import messages
from scrubjay.store.runs import STEPS

log = logging.getLogger(__name__)

_WITHHELD = "The call has its result, but that can't be shown, because the model's provider refused it."
_MODEL_REASONS: dict[str, StopReason] = {"empty": "invalid_llm_response", "billing": "insufficient_credits"}


def _explain(error: Exception) -> tuple[StopReason, RunError]:
    if isinstance(error, ModelError):
        return _MODEL_REASONS.get(error.kind, "llm_api_error"), RunError(error.kind, clean(str(error)), error.status)
    if isinstance(error, OverBudget):
        return "insufficient_credits", RunError("budget", str(error), budget=error.limit)
    if isinstance(error, SystemPromptTooLarge):
        return "context_window_overflow_in_system_prompt", RunError("refused", str(error))
    if isinstance(error, TimeoutError):
        return "error", RunError("deadline", "The turn ran past its time limit.")
    if isinstance(error, ScrubjayError):
        return "error", RunError("refused", clean(str(error)))
    return "error", RunError("internal", f"{type(error).__name__} inside the server or a hook. The log has more.")


async def _evict_rejected(commit: Commit, too_long: bool) -> None:
    """Takes what the provider refuses out of the window, so that it can't spoil later turns."""
    window = await messages.in_window(commit.tx, commit.conversation.id)
    own = [message for message in window if message.run_id == commit.run.id and message.role != "summary"]
    # Once the model has answered, the input has passed, and only what tools returned can be at fault.
    results = [message for message in own if message.role == "tool"]
    await commit.forget([message.id for message in results[-1:] or own if message.origin != "note"])
    if pictured := [message for message in own if not (results or too_long) and images_of(message)]:
        # The images are the likely cause, so what was written with them stays.
        texts = (replace(without_images(m), id=new_id("message"), origin="repeat", otid=None) for m in pictured)
        await commit.append(list(texts))
    if results and open_calls([message for message in window if message is not results[-1]]):
        # Left open, the calls would be closed as if they had never run.
        stubs = [replace(result, text=_WITHHELD, images=()) for result in results[-1].results]
        await commit.append([new_message("tool", stubs, origin="repeat", agent_id=results[-1].agent_id)])


async def fail(writer: RunWriter, error: Exception, model_call: ModelCall | None) -> None:
    reason, problem = _explain(error)
    problem = replace(problem, message=current_mask.get()(problem.message))
    log.warning("%s failed: %s", writer.run.id, problem.message, exc_info=error if problem.kind == "internal" else None)

    async def record(commit: Commit) -> None:
        redacted = replace(problem, message=without_forgotten(problem.message, commit.forgotten))
        if model_call and commit.forgotten is not None:  # its prompt must not be stored
            await STEPS.insert(commit.tx, replace(model_call.step, error=redacted, stop_reason=reason))
        elif model_call and (draft := model_call.draft):
            await draft.save(commit, 0, 0)
            trace = trace_of(draft, commit, await messages.last_seq(commit.tx, commit.conversation.id))
            await STEPS.insert(commit.tx, replace(model_call.step, error=problem, stop_reason=reason, trace=trace))
        if problem.kind in ("format", "overflow"):
            await _evict_rejected(commit, problem.kind == "overflow")
        if problem.kind == "deadline":
            await writer.finisher.cancel_children(commit.tx, commit.run.id)
        await writer.finisher.abandon(commit, reason, redacted)

    await writer.commit("failure", record, redo=False)
