"""The filters of the lists of runs and steps."""

from collections.abc import Sequence
from datetime import datetime

from scrubjay.domain.records import Value, micros
from scrubjay.domain.runs import Step
from scrubjay.store.audiences import CONVERSATION_IDS
from scrubjay.store.paging import Page, Where, json_field, json_holds, page_rows
from scrubjay.store.runs import STEPS
from scrubjay.store.sql import Row, Sql, marks


class RunFilter(Value, frozen=True):
    agent_ids: Sequence[str] = ()
    conversation_id: str | None = None
    statuses: Sequence[str] = ()
    unfinished: bool = False
    background: bool | None = None
    stop_reason: str | None = None
    audience: str | None = None


class StepFilter(Value, frozen=True):
    agent_id: str | None = None
    run_ids: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    model: str | None = None  # a handle, or the name in one
    feedback: str | None = None
    has_feedback: bool | None = None
    tags: Sequence[str] = ()  # any of them
    project_id: str | None = None  # the label on the step's agent
    audience: str | None = None


def runs_where(wanted: RunFilter) -> Where:
    where, statuses, agent_ids = Where(), sorted(set(wanted.statuses)), sorted(set(wanted.agent_ids))
    # The queue is short, so it leads. Other tests are then written so that no index can serve them.
    queued = wanted.unfinished or (bool(statuses) and set(statuses) <= {"created", "running"})
    if queued:
        where.narrow("id IN (SELECT run_id FROM queue)")
    bare = " || ''" if queued else ""
    if wanted.conversation_id:
        where.narrow(f"conversation_id{bare} = ?", wanted.conversation_id)
        bare = " || ''"
    if wanted.audience is not None:
        where.narrow(f"conversation_id{bare} IN ({CONVERSATION_IDS})", wanted.audience)
        bare = " || ''"
    if agent_ids:
        where.narrow(f"agent_id{bare} IN ({marks(agent_ids)})", *agent_ids)
        where.scans = len(agent_ids) > 1
    if statuses:
        where.scan(f"status IN ({marks(statuses)})", *statuses)
    where.matches("background", None if wanted.background is None else int(wanted.background))
    return where.matches("stop_reason", wanted.stop_reason)


async def page_steps(sql: Sql, page: Page, wanted: StepFilter) -> list[Step]:
    """An agent's steps are its own, and those that others took after it handed over. Each kind has an index."""
    rows: list[Row] = []
    for column in ("agent_id", "first_agent_id") if wanted.agent_id else ("agent_id",):
        where = _steps_where(sql, wanted, column)
        rows += await page_rows(sql, "steps", "data, created_at, seq", page, where, "created_at")
    rows.sort(key=lambda row: (row[1], row[2]), reverse=page.order == "desc")
    return [STEPS.load(sql, row) for row in rows[: page.limit]]


def _steps_where(sql: Sql, wanted: StepFilter, agent_column: str) -> Where:
    where, feedback = Where(), json_field(sql, "feedback")
    if wanted.run_ids:
        where.narrow(f"run_id IN ({marks(wanted.run_ids)})", *wanted.run_ids)
    if wanted.audience is not None:
        where.narrow(f"run_id IN (SELECT id FROM runs WHERE conversation_id IN ({CONVERSATION_IDS}))", wanted.audience)
        agent_column += " || ''"
    if wanted.agent_id:
        where.narrow(f"{agent_column} = ?", wanted.agent_id)
    for comparison, moment in ((">=", wanted.since), ("<=", wanted.until)):
        if moment:
            where.add(f"created_at {comparison} ?", micros(moment))
    if name := wanted.model:
        model = json_field(sql, "model")
        where.scan(f"{model} = ? OR substr({model}, length({model}) - {len(name)}) = ?", name, f"/{name}")
    if wanted.has_feedback is not None:
        where.scan(f"{feedback} IS {'NOT NULL' if wanted.has_feedback else 'NULL'}")
    if wanted.tags:
        where.scan(" OR ".join([json_holds(sql, "tags")] * len(wanted.tags)), *wanted.tags)
    if wanted.project_id:
        labelled = f"SELECT id FROM agents WHERE {json_field(sql, 'project_id')} = ?"
        where.scan(f"agent_id IN ({labelled})", wanted.project_id)
    return where.matches(feedback, wanted.feedback)
