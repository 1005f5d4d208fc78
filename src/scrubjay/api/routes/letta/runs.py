"""Runs and their steps. Starting, following and cancelling a run are with sending."""

from collections.abc import Sequence
from datetime import time
from typing import Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from scrubjay.api.lookup import conversation_of
from scrubjay.api.routes.letta.agent_states import IDS_PER_QUERY
from scrubjay.api.routes.letta.message_pages import message_page
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.records import Value
from scrubjay.domain.runs import Run, RunStatus, Step, StopReason
from scrubjay.engine.history import step_prompt
from scrubjay.letta.fields import Count, Names, StepId
from scrubjay.letta.memory import OrderBy, parse_datetime
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import View
from scrubjay.letta.run_types import RunMetricsJson, RunStateJson, StepJson, StepMetricsJson, UsageJson
from scrubjay.letta.runs import run_json, run_metrics_json, step_json, step_metrics_json, usage_json
from scrubjay.letta.traces import SpanJson, StepTraceJson, spans_json, step_trace_json
from scrubjay.memory.forgetting import traces
from scrubjay.store import message_pages, messages, outbox, run_filters, tools
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.paging import Page
from scrubjay.store.run_filters import RunFilter, StepFilter
from scrubjay.store.runs import RUNS, STEPS, steps_of
from scrubjay.store.sql import Tx, batches

router = Router("/v1")

_EVERYTHING = View(include_compaction_messages=True, include_handoff_messages=True)

Feedback = Literal["positive", "negative"]


class FeedbackBody(Value, frozen=True):
    feedback: Feedback | UnsetType | None = UNSET  # null takes it back
    tags: Names | None = None


async def _runs_json(call: Call, runs: Sequence[Run]) -> list[RunStateJson]:
    """With what may be left to do when a run has completed. A plain run costs no query."""
    shown: list[RunStateJson] = []
    for some in batches(runs, IDS_PER_QUERY):
        paused = {run.conversation_id for run in some if run.stop_reason == "requires_approval"}
        held = await CONVERSATIONS.by_ids(call.store, paused)
        waiting = {each.pending.run_id for each in held.values() if each.pending}
        sent = await outbox.statuses(call.store, [run.id for run in some if run.delivery or run.options.callback_url])
        for run in some:
            status = outbox.worst(sent.get(run.id), run.dropped_delivery)
            shown.append({**run_json(run), "awaits_approval": run.id in waiting, "delivery_status": status})
    return shown


@router.get("/runs/", users=True)
async def list_runs(
    call: Call,
    page: Page = Page(limit=100),
    agent_id: str | None = None,
    agent_ids: Names = (),
    conversation_id: str | None = None,
    statuses: tuple[RunStatus, ...] = (),
    active: bool = False,
    background: bool | None = None,
    stop_reason: StopReason | None = None,
    ascending: bool = False,
    order_by: OrderBy = "created_at",
) -> list[RunStateJson]:
    if conversation_id and (conversation_id == "default" or conversation_id.startswith("agent-")):
        conversation_id = (await conversation_of(call, conversation_id, agent_id)).id
    owners = (*agent_ids, agent_id) if agent_id else agent_ids
    wanted = RunFilter(owners, conversation_id, statuses, active, background, stop_reason, call.audience)
    page = replace(page, order="asc") if ascending else page
    return await _runs_json(call, await RUNS.page(call.store, page, run_filters.runs_where(wanted), order_by))


@router.get("/runs/active", users=True)
async def list_active_runs(
    call: Call, agent_id: str | None = None, background: bool | None = None
) -> list[RunStateJson]:
    return await list_runs(call, Page(limit=10_000), agent_id, active=True, background=background)


@router.get("/runs/{run_id}", users=True)
async def retrieve_run(call: Call, run_id: str) -> RunStateJson:
    return (await _runs_json(call, [await RUNS.get(call.store, run_id)]))[0]


@router.delete("/runs/{run_id}", users=True)
async def delete_run(call: Call, run_id: str) -> None:
    """Its steps go with it. Its messages stay in the history."""

    async def work(tx: Tx) -> None:
        await call.node.engine.cancel_runs(tx, run_id)
        await RUNS.delete(tx, run_id)

    run = await RUNS.get(call.store, run_id)
    async with traces.without_instructions(call.store, run.conversation_id, run.id):
        await call.store.write(work)


@router.get("/runs/{run_id}/messages", users=True)
async def list_run_messages(
    call: Call,
    run_id: str,
    page: Page = Page(limit=100, order="asc"),
    order_by: OrderBy = "created_at",
    include_all: bool = False,
) -> list[MessageJson]:
    """As the run's request had them shown. With `include_all`, every type, also compactions and handoffs."""
    run = await RUNS.get(call.store, run_id)
    view = _EVERYTHING if include_all else convert(run.options.view, View)
    return await message_page(call, message_pages.of_run(run.id), page, view)


@router.get("/runs/{run_id}/usage", users=True)
async def retrieve_run_usage(call: Call, run_id: str) -> UsageJson:
    return usage_json((await RUNS.get(call.store, run_id)).usage)


@router.get("/runs/{run_id}/metrics", users=True)
async def retrieve_run_metrics(call: Call, run_id: str) -> RunMetricsJson:
    run = await RUNS.get(call.store, run_id)
    called = {each.name for message in await messages.of_run(call.store, run.id) for each in message.calls}
    return run_metrics_json(run, [tool.id for tool in (await tools.by_names(call.store, sorted(called))).values()])


@router.get("/runs/{run_id}/trace", users=True)
async def retrieve_run_trace(call: Call, run_id: str, limit: Count = 1000) -> list[SpanJson]:
    run = await RUNS.get(call.store, run_id)
    return spans_json(run, await steps_of(call.store, run.id))[:limit]


async def _steps_json(call: Call, steps: Sequence[Step]) -> list[StepJson]:
    models = {handle: call.models.describe(handle) for handle in {step.model for step in steps}}
    held = await CONVERSATIONS.by_ids(call.store, {step.conversation_id for step in steps})
    users = {id: conversation.scope.user_id for id, conversation in held.items()}
    return [step_json(step, models[step.model], users.get(step.conversation_id)) for step in steps]


@router.get("/runs/{run_id}/steps", users=True)
async def list_run_steps(
    call: Call, run_id: str, page: Page = Page(limit=100), order_by: OrderBy = "created_at"
) -> list[StepJson]:
    await RUNS.get(call.store, run_id)
    return await _steps_json(call, await run_filters.page_steps(call.store, page, StepFilter(run_ids=[run_id])))


@router.get("/steps/", users=True)
async def list_steps(
    call: Call,
    page: Page,
    agent_id: str | None = None,
    trace_ids: Names = (),
    start_date: str | None = None,
    end_date: str | None = None,
    model: str | None = None,
    feedback: Feedback | None = None,
    has_feedback: bool | None = None,
    tags: Names = (),
    project_id: str | None = None,
    order_by: OrderBy = "created_at",
) -> list[StepJson]:
    since, until = parse_datetime(start_date, "start_date"), parse_datetime(end_date, "end_date", time.max)
    wanted = StepFilter(
        agent_id, trace_ids, since, until, model, feedback, has_feedback, tags, project_id, call.audience
    )
    return await _steps_json(call, await run_filters.page_steps(call.store, page, wanted))


@router.get("/steps/{step_id}", users=True)
async def retrieve_step(call: Call, step_id: StepId) -> StepJson:
    return (await _steps_json(call, [await STEPS.get(call.store, step_id)]))[0]


@router.get("/steps/{step_id}/messages", users=True)
async def list_step_messages(
    call: Call, step_id: StepId, page: Page = Page(limit=100, order="asc"), order_by: OrderBy = "created_at"
) -> list[MessageJson]:
    step = await STEPS.get(call.store, step_id)
    return await message_page(call, message_pages.of_step(step), page, step=step)


@router.get("/steps/{step_id}/metrics", users=True)
async def retrieve_step_metrics(call: Call, step_id: StepId) -> StepMetricsJson:
    return step_metrics_json(await STEPS.get(call.store, step_id))


@router.get("/steps/{step_id}/trace", users=True)
async def retrieve_step_trace(call: Call, step_id: StepId) -> StepTraceJson | None:
    step = await STEPS.get(call.store, step_id)
    mask = await call.node.contexts.mask_of(call.store, step.agent_id)
    if (prompt := await step_prompt(call.store, step, mask)) is None:
        return None
    # A provider's `extra_body` is part of the config, which only the admin may read.
    sent = await call.node.models.request_body(step.model, prompt, step.form, with_extras=call.caller.admin)
    written = [message for message in await messages.of_run(call.store, step.run_id) if message.step_id == step.id]
    return step_trace_json(step, call.models.describe(step.model), prompt, sent, written)


@router.patch("/steps/{step_id}/feedback", users=True)
async def give_feedback(call: Call, step_id: StepId, body: FeedbackBody) -> StepJson:
    async def work(tx: Tx) -> Step:
        step = await STEPS.lock(tx, step_id)
        feedback = step.feedback if body.feedback is UNSET else body.feedback
        step = replace(step, feedback=feedback, tags=step.tags if body.tags is None else body.tags)
        await STEPS.update(tx, step)
        return step

    return (await _steps_json(call, [await call.store.write(work)]))[0]
