"""Lets a queued message join the turn that is running.

Such a message is accepted as a run of its own, so it is as durable as any other. If the running turn ends first, that
run simply comes next.
"""

from scrubjay.domain.runs import Run
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.finisher import STOPPED, Finisher
from scrubjay.memory.facts.sources import PERSONAL_ENTRIES
from scrubjay.store import runs


def _rights_and_address(run: Run) -> tuple[object, ...]:
    return run.request.sender, run.request.key_id, run.options.public_only, run.options.shadow_tools, run.delivery


def _may_join(waiting: Run, running: Run) -> bool:
    """Nobody's words may get another's rights, or have their answer sent elsewhere."""
    is_new_input = bool(waiting.inbox) and not (waiting.answers or waiting.started_at or waiting.options.handoff)
    return is_new_input and _rights_and_address(waiting) == _rights_and_address(running)


async def take_steering(commit: Commit, finisher: Finisher) -> None:
    """Moves such runs' input to the inbox of the commit's run, and ends them."""
    if commit.run.request.entry not in PERSONAL_ENTRIES:  # a job's turn has an outcome of its own to report
        return
    for waiting in await runs.waiting_to_steer(commit.tx, commit.conversation.id):
        if _may_join(waiting, commit.run):
            commit.change_run(inbox=(*commit.run.inbox, *waiting.inbox))
            joining = Commit(commit.tx, commit.conversation, waiting)
            joining.change_run(inbox=(), steered_run_id=commit.run.id)
            await finisher.finish(joining, "end_turn", earlier=())
            commit.tx.notify(STOPPED, waiting.id)
