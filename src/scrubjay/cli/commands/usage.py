"""Add up tokens and costs."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import date

from scrubjay.cli.client import Client, Json
from scrubjay.cli.command import command
from scrubjay.cli.output import note, print_list
from scrubjay.domain.text import dollars

_PAGE = 10_000
_COUNTS = {"calls": "calls", "input": "prompt_tokens", "cached": "cached_tokens", "output": "completion_tokens"}


def usage(
    client: Client, as_json: bool, agent: str | None, by: str, user: str | None, since: str | None, until: str | None
) -> None:
    """Add up tokens and costs."""
    query = {"agent_id": agent and client.agent(agent)["id"], "user_id": user, "start_date": since, "end_date": until}
    found: list[Json] = []
    while page := client.get("/v1/usage", group_by=by, limit=_PAGE, offset=len(found), **query):
        found += page
        if len(page) < _PAGE:
            break
    groups = list(dict.fromkeys(filter(None, map(str.strip, by.split(",")))))
    rows = [[*(_label(row, group) for group in groups), *_figures([row])] for row in found]
    if len(found) > 1:
        rows.append(["total", *[""] * (len(groups) - 1), *_figures(found)])
    print_list(found, as_json, [*groups, *_COUNTS, "cost"], rows, "No model calls.")
    if not as_json and (unpriced := sum(row["unpriced_calls"] for row in found)):
        note(f"Calls with no known price are not in the cost: {unpriced:,}. Set `prices` under [providers.NAME].")


def _label(row: Json, group: str) -> str:
    return row.get(f"{group}_name") or row.get(f"{group}_id") or row.get(group) or "-"


def _figures(rows: list[Json]) -> list[str]:
    costs = [row["cost_usd"] for row in rows if row["cost_usd"] is not None]
    counts = [f"{sum(row[name] for row in rows):,}" for name in _COUNTS.values()]
    return [*counts, dollars(sum(costs)) if costs else "unknown"]


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2027-01-31") from None


def configure(parser: ArgumentParser) -> None:
    command(parser, usage)
    parser.add_argument("agent", nargs="?", help="only this agent's")
    groups = "any of model, agent, user, key, project and day, with commas (default: agent,model)"
    parser.add_argument("--by", "--group-by", default="agent,model", metavar="GROUPS", help=groups)
    parser.add_argument("--user", metavar="ID", help="only this user's")
    parser.add_argument("--since", type=_day, metavar="DATE", help="the first day, in UTC, such as 2027-01-31")
    parser.add_argument("--until", type=_day, metavar="DATE", help="the last day")
