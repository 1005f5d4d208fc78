"""Schedule an agent's turns."""

import time
from argparse import Action, ArgumentParser, Namespace
from typing import Any

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_list, say
from scrubjay.cli.terminal.options import positive


class _Field(Action):
    """Gathers the job's options in one argument, `fields`."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        namespace.fields = namespace.fields | {self.dest: True if self.nargs == 0 else values}


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("list", list_jobs).add_argument("agent", nargs="?", help="only this agent's")
    adding, editing = add("add", add_job), add("edit", edit_job)
    adding.add_argument("agent", help="id or name")
    adding.add_argument("message", help="what the agent is told")
    adding.add_argument("--user", dest="user_id", action=_Field, metavar="ID", help="run it for this user")
    editing.add_argument("--message", action=_Field, help="what the agent is told")
    _job_options(adding, required=True)
    _job_options(editing, required=False)
    running, logging = add("run", run_job), add("runs", list_runs)
    running.add_argument("--wait", action="store_true", help="wait for the result and print it")
    logging.add_argument("job", nargs="?", help="id or name (default: all jobs)")
    logging.add_argument("--limit", type=positive, default=20, help="how many (default: 20)")
    others = add("show", show_job), add("pause", pause_job), add("resume", resume_job), add("remove", remove_job)
    for each in (editing, running, *others):
        each.add_argument("job", help="id or name")


def _job_options(parser: ArgumentParser, *, required: bool) -> None:
    parser.set_defaults(fields={})
    when = parser.add_mutually_exclusive_group(required=required)
    when.add_argument("--at", action=_Field, metavar="TIME", help="once, such as 2027-01-04T09:00")
    when.add_argument("--every", action=_Field, metavar="DURATION", help="at an interval, such as 30m")
    when.add_argument("--cron", action=_Field, metavar="EXPRESSION", help="such as '0 7 * * MON-FRI'")
    parser.add_argument("--tz", action=_Field, metavar="ZONE", help="default: the user's, the agent's or the server's")
    parser.add_argument("--name", action=_Field, type=str, help="to call it by")
    parser.add_argument("--session", action=_Field, choices=["isolated", "main"], help="default: isolated")
    parser.add_argument("--wake-mode", action=_Field, choices=["now", "next-heartbeat"], help="of a main-session job")
    parser.add_argument("--model", action=_Field, type=str, help="for this job alone; '' for the agent's again")
    parser.add_argument("--thinking", action=_Field, metavar="LEVEL", help="off, minimal, low, medium, high or xhigh")
    parser.add_argument("--timeout", action=_Field, metavar="DURATION", help="of each run")
    parser.add_argument("--stagger", action=_Field, metavar="DURATION", help="the most that its slots are delayed")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--announce", action=_Field, metavar="CHANNEL[:CHAT]", help="send the result there, or to `last`"
    )
    where.add_argument("--webhook", action=_Field, metavar="URL", help="POST the result there")
    where.add_argument("--no-delivery", action=_Field, nargs=0, help="send the result nowhere")
    parser.add_argument("--best-effort", action=_Field, nargs=0, help="a failed delivery is no error")


def _body(fields: Json) -> Json:
    body = dict(fields)
    best_effort = body.pop("best_effort", False)
    if "announce" in body:
        channel, _, chat = body.pop("announce").partition(":")
        body["delivery"] = {"mode": "announce", "channel": None if channel == "last" else channel, "to": chat or None}
    elif "webhook" in body:
        body["delivery"] = {"mode": "webhook", "to": body.pop("webhook")}
    elif best_effort:
        raise UsageError("--best-effort goes with --announce or --webhook.")
    elif body.pop("no_delivery", False):
        body["delivery"] = {"mode": "none"}
    if best_effort:
        body["delivery"]["best_effort"] = True
    return body


def _path(job: str) -> str:
    return f"/v1/schedules/{segment(job)}"


def _when(job: Json) -> str:
    if job["cron"]:
        return f"{job['cron']} ({job['tz']})"
    return f"every {job['every']}" if job["every"] else f"at {local_time(job['at'], with_zone=True)}"


def _next(job: Json) -> str:
    """The zone is named, because it is the terminal's, which may not be the job's."""
    return local_time(job["next_run_at"], with_zone=True) or ("done" if job["enabled"] else "paused")


def _report(job: Json, as_json: bool) -> None:
    if as_json:
        print_json(job)
    else:
        say(job["id"])
        note(f"Next run: {_next(job)}")


def list_jobs(client: Client, as_json: bool, agent: str | None) -> None:
    """List the jobs, with their next and last runs."""
    jobs = list(client.pages("/v1/schedules", agent_id=agent and client.agent(agent)["id"], order="asc"))
    rows = [
        (job["id"], job["name"], job["source"], _when(job), _next(job), (job["last_run"] or {}).get("status"))
        for job in jobs
    ]
    headers = ["id", "name", "source", "when", "next", "last"]
    print_list(jobs, as_json, headers, rows, "No jobs. Add one: scrubjay cron add")


def add_job(client: Client, as_json: bool, agent: str, message: str, fields: Json) -> None:
    """Add a job, and print its id."""
    body = _body(fields) | {"agent": client.agent(agent)["id"], "message": message}
    _report(client.post("/v1/schedules", body), as_json)
    if "user_id" in body and "delivery" not in body:
        note("Nothing will be delivered to a chat: a user's job needs --announce CHANNEL:CHAT for that.")


def edit_job(client: Client, as_json: bool, job: str, fields: Json) -> None:
    """Change a job."""
    if not fields:
        raise UsageError("Give at least one option to change.")
    _report(client.patch(_path(job), _body(fields)), as_json)


def show_job(client: Client, job: str) -> None:
    """Print all about a job, as JSON."""
    print_json(client.get(_path(job)))


def pause_job(client: Client, as_json: bool, job: str) -> None:
    """Stop a job from firing."""
    _report(client.patch(_path(job), {"enabled": False}), as_json)


def resume_job(client: Client, as_json: bool, job: str) -> None:
    """Let a paused job fire again, from its next slot."""
    _report(client.patch(_path(job), {"enabled": True}), as_json)


def remove_job(client: Client, job: str) -> None:
    """Delete a job."""
    client.delete(_path(job))


def run_job(client: Client, as_json: bool, job: str, wait: bool) -> int:
    """Run a job now. Its slots stay as they are."""
    run = client.post(f"{_path(job)}/run")
    while wait and run["status"] in ("running", "delivering"):
        time.sleep(0.2)
        run = client.get(f"/v1/schedule-runs/{run['id']}")
    if as_json:
        print_json(run)
    else:
        say((run["summary"] if wait else run["run_id"]) or "")
    if run["error"]:
        note(run["error"])
    return 1 if run["error"] or run["status"] == "waiting" else 0


def _run_row(run: Json) -> list[str]:
    job, result = run["name"] or run["schedule_id"], run["error"] or run["summary"] or ""
    return [local_time(run["created_at"]), job, run["status"], run["delivery_status"], result[:200]]


def list_runs(client: Client, as_json: bool, job: str | None, limit: int) -> None:
    """Show the log of runs, newest first."""
    runs = client.first(limit, f"{_path(job)}/runs" if job else "/v1/schedule-runs")
    print_list(runs, as_json, ["started", "job", "status", "delivery", "result"], map(_run_row, runs), "No runs yet.")
