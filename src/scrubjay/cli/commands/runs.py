"""List, show and cancel runs."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import group
from scrubjay.cli.output import local_time, note, print_fields, print_json, print_table, say
from scrubjay.cli.terminal.messages import CALL_TYPES, text_of
from scrubjay.cli.terminal.options import positive
from scrubjay.domain.errors import Conflict
from scrubjay.domain.text import dollars


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    listing = add("list", list_runs)
    listing.add_argument("agent", nargs="?", help="only this agent's")
    listing.add_argument("--active", action="store_true", help="only unfinished runs")
    listing.add_argument("--limit", type=positive, default=20, metavar="N", help="default: 20")
    add("show", show).add_argument("run_id")
    add("cancel", cancel).add_argument("run_id")


def _status(run: Json) -> str:
    if run.get("awaits_approval"):
        return "waiting for approval"
    return f"{run['status']}, not delivered" if run.get("delivery_status") == "not-delivered" else str(run["status"])


def list_runs(client: Client, as_json: bool, agent: str | None, active: bool, limit: int) -> None:
    """List the latest runs."""
    runs = client.first(limit, "/v1/runs/", agent_id=agent and client.agent(agent)["id"], active=active or None)
    if as_json:
        print_json(runs)
        return
    agents = {agent_id: client.find(f"/v1/agents/{agent_id}") for agent_id in {run["agent_id"] for run in runs}}
    rows = [
        (run["id"], (agents[run["agent_id"]] or {}).get("name"), _status(run), local_time(run["created_at"]))
        for run in runs
    ]
    print_table(["id", "agent", "status", "started"], rows, "No runs.")


def show(client: Client, as_json: bool, run_id: str) -> None:
    """Show a run with its usage, what was recalled for it, and its messages."""
    path = f"/v1/runs/{segment(run_id)}"
    run, usage = client.get(path), client.get(f"{path}/usage")
    messages = list(client.pages(f"{path}/messages", order="asc"))
    recalled = client.find(f"{path}/recalled") or []  # Letta's server has no such route
    if as_json:
        print_json(run | {"usage": usage, "recalled": recalled, "messages": messages})
        return
    fields = {key: run.get(key) for key in ("id", "agent_id", "conversation_id", "status", "stop_reason")}
    fields["status"] = _status(run)
    error = (run.get("metadata") or {}).get("error")
    fields["error"] = error.get("message") if isinstance(error, dict) else error
    cost = None if usage.get("cost_usd") is None else dollars(usage["cost_usd"])
    print_fields(fields | {"started": local_time(run["created_at"]), "tokens": usage.get("total_tokens"), "cost": cost})
    for each in recalled:
        say(f"\n[recalled {each['kind']}] {each['text']}")
    for message in messages:
        say(f"\n[{message['message_type'].removesuffix('_message')}] {_text(message)}")


def _text(message: Json) -> str:
    if message["message_type"] in CALL_TYPES:
        return "\n".join(f"{c['name']} {c['arguments']}" for c in message.get("tool_calls") or [message["tool_call"]])
    if message["message_type"] == "tool_return_message":
        return "\n".join(text_of(result["tool_return"]) for result in message.get("tool_returns") or [message])
    return text_of(message.get("content") or message.get("reasoning") or message.get("summary"))


def cancel(client: Client, as_json: bool, run_id: str) -> None:
    """Cancel a run."""
    run = client.get(f"/v1/runs/{segment(run_id)}")
    if run["status"] not in ("created", "running") and run.get("stop_reason") != "requires_approval":
        raise Conflict(f"{run_id} has ended already: it is {run['status']}.")
    outcome = client.post(f"/v1/agents/{run['agent_id']}/messages/cancel", {"run_ids": [run_id]})
    if outcome.get(run_id) != "cancelled":
        raise Conflict(f"{run_id} could not be cancelled. It may have just ended.")
    print_json(outcome) if as_json else note(f"Cancelled {run_id}.")
