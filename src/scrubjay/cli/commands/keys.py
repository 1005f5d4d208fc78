"""Manage named API keys."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_list, say
from scrubjay.domain.errors import NotFound
from scrubjay.domain.text import dollars


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    creating = add("create", create)
    creating.add_argument("name", help="1 to 64 of a-z, 0-9, _ and -")
    creating.add_argument("--project", default="default", help="all that the key can see (default: default)")
    creating.add_argument("--rights", choices=["full", "read", "metrics"], default="full", help="default: full")
    creating.add_argument("--rate-limit", type=int, metavar="N", help="requests a minute (default: no limit)")
    creating.add_argument("--expires", metavar="TIME", help="such as 2027-06-30 or 2027-06-30T12:00Z")
    limiting = add("budget", budget)
    limiting.add_argument("key", help="its name or id")
    for each, amount in ((creating, _amount), (limiting, _amount_or_none)):
        each.add_argument("--daily-usd", type=amount, metavar="N", help="what it may spend in a day")
        each.add_argument("--monthly-usd", type=amount, metavar="N", help="and in a month")
    add("list", list_keys).add_argument("--project")
    revoking = add("revoke", revoke)
    revoking.add_argument("key", help="its name or id")
    revoking.add_argument("--successor", metavar="KEY", help="the key that takes over its schedules")


def _amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (amount := float(text)) <= 1e9:
            return amount
    raise ArgumentTypeError(f"{text!r} is not an amount of dollars, such as 2.50")


def _amount_or_none(text: str) -> float | str:
    return "none" if text.lower() == "none" else _amount(text)


def _budget_text(budget: Json | None) -> str:
    periods = {"daily_usd": "day", "monthly_usd": "month"}
    return ", ".join(f"{dollars(amount)} a {periods[name]}" for name, amount in (budget or {}).items())


def create(
    server: Client,
    as_json: bool,
    name: str,
    project: str,
    rights: str,
    rate_limit: int | None,
    expires: str | None,
    daily_usd: float | None,
    monthly_usd: float | None,
) -> None:
    """Make a key and print it. It can't be shown again."""
    from datetime import datetime

    try:
        expires_at = datetime.fromisoformat(expires).astimezone().isoformat() if expires else None
    except (ValueError, OverflowError):
        raise UsageError(f"{expires!r} is not a time such as 2027-06-30 or 2027-06-30T12:00Z.") from None
    body = {"name": name, "project": project, "rights": rights, "rate_limit": rate_limit, "expires_at": expires_at}
    limits = None if daily_usd is monthly_usd is None else {"daily_usd": daily_usd, "monthly_usd": monthly_usd}
    key = server.post("/v1/keys/", {**body, "budget": limits})
    if as_json:
        return print_json(key)
    note(f"Made the key {name}, with {rights} rights in the project {project}. It can't be shown again.")
    return say(key["key"])


def list_keys(server: Client, as_json: bool, project: str | None) -> None:
    """List the keys, revoked ones included."""
    keys = server.get("/v1/keys/", project=project)
    rows = [
        [
            key["name"],
            key["project"],
            key["rights"],
            f"...{key['hint']}",
            key["rate_limit"],
            _budget_text(key["budget"]),
        ]
        + [local_time(key[time]) for time in ("expires_at", "revoked_at")]
        for key in keys
    ]
    headers = ["name", "project", "rights", "key", "per minute", "budget", "expires", "revoked"]
    print_list(keys, as_json, headers, rows, "No keys.")


def budget(server: Client, key: str, daily_usd: float | str | None, monthly_usd: float | str | None) -> None:
    """Show a key's budget, or change the limits that you name. `none` removes one."""
    named = [each for each in reversed(server.get("/v1/keys/")) if key in (each["id"], each["name"])]
    if not named:
        raise NotFound("No key has this id or name. See: scrubjay keys list")
    found = min(named, key=lambda each: each["revoked_at"] is not None)
    given = {"daily_usd": daily_usd, "monthly_usd": monthly_usd}
    if changes := {name: None if amount == "none" else amount for name, amount in given.items() if amount is not None}:
        found = server.patch(f"/v1/keys/{found['id']}", {"budget": (found["budget"] or {}) | changes})
    (note if changes else say)(f"The key {found['name']} may spend {_budget_text(found['budget']) or 'any amount'}.")


def revoke(server: Client, key: str, successor: str | None) -> None:
    """Stop a key and its access tokens from working, at once and on every node."""
    revoked = server.delete(f"/v1/keys/{segment(key)}", successor=successor)
    note(f"Revoked the key {revoked['name']}.")
    if paused := revoked["schedules_paused"]:
        note(f"Schedules paused: {paused}. To go on with them: scrubjay keys revoke {revoked['id']} --successor KEY")
