"""Jobs: the older clients' name for runs."""

from typing import Literal

from scrubjay.api.routes.letta import runs
from scrubjay.api.routing import Call, Router
from scrubjay.letta.memory import OrderBy
from scrubjay.letta.run_types import RunStateJson
from scrubjay.store.paging import Page
from scrubjay.store.runs import RUNS

router = Router("/v1/jobs")


class JobJson(RunStateJson):
    job_type: Literal["run"]


@router.get("/")
async def list_jobs(
    call: Call,
    page: Page = Page(limit=100),
    source_id: str | None = None,
    active: bool = False,
    ascending: bool = False,
    order_by: OrderBy = "created_at",
) -> list[JobJson]:
    """A source has no jobs: follow its files' `processing_status`."""
    found = [] if source_id else await runs.list_runs(call, page, active=active, ascending=ascending)
    return [{**run, "job_type": "run"} for run in found]


@router.get("/active")
async def list_active_jobs(
    call: Call, page: Page = Page(), source_id: str | None = None, ascending: bool = True
) -> list[JobJson]:
    return await list_jobs(call, page, source_id, active=True, ascending=ascending)


@router.get("/{run_id}")
async def retrieve_job(call: Call, run_id: str) -> JobJson:
    return {**await runs.retrieve_run(call, run_id), "job_type": "run"}


@router.patch("/{run_id}/cancel")
async def cancel_job(call: Call, run_id: str) -> JobJson:
    """One that has finished stays as it is."""
    await RUNS.get(call.store, run_id)
    await call.store.write(lambda tx: call.node.engine.cancel_runs(tx, run_id))
    return await retrieve_job(call, run_id)


@router.delete("/{run_id}")
async def delete_job(call: Call, run_id: str) -> JobJson:
    job = await retrieve_job(call, run_id)
    await runs.delete_run(call, run_id)
    return job
