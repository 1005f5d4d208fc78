"""List, correct and delete the facts that an agent has extracted."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import add_audience_options, group
from scrubjay.cli.output import confirm, local_time, note, print_json, print_list, say
from scrubjay.domain.errors import ScrubjayError


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    listing, correcting, deleting = add("list", list_facts), add("correct", correct), add("delete", delete)
    extracting = add("extract", extract)
    for action in (listing, correcting, deleting, extracting):
        action.add_argument("agent")
        add_audience_options(action)
    listing.add_argument("--all", dest="superseded", action="store_true", help="also those that no longer hold")
    for action in (correcting, deleting):
        action.add_argument("fact", metavar="FACT_ID")
    correcting.add_argument("text", help="what is true, as one sentence")
    option = extracting.add_argument
    option("--history", action="store_true", help="also read imported messages, and those from before facts were on")
    option("--background", action="store_true", help="return at once, and leave the work to the server")
    asking = extracting.add_mutually_exclusive_group()
    asking.add_argument("-y", "--yes", action="store_true", help="with --history: start without asking")
    asking.add_argument("-n", "--dry-run", action="store_true", help="only show the estimate")


def _facts(client: Client, agent: str) -> str:
    return f"/v1/agents/{client.agent(agent)['id']}/facts"


def list_facts(client: Client, as_json: bool, agent: str, superseded: bool, audience: str | None) -> None:
    """List the facts, oldest first."""
    path = _facts(client, agent)
    facts = list(client.pages(path, include_superseded=superseded, audience=audience))
    headers = ["id", "since", *(["until"] if superseded else []), "topic", "fact"]
    times = ("valid_from", "valid_to") if superseded else ("valid_from",)
    rows = [(f["id"], *(local_time(f[name]) for name in times), f["topic"], f["text"]) for f in facts]
    print_list(facts, as_json, headers, rows, "There are no facts yet. `scrubjay facts extract` reads what waits.")


def correct(client: Client, as_json: bool, agent: str, fact: str, text: str, audience: str | None) -> None:
    """Replace a fact's text."""
    changed = client.patch(f"{_facts(client, agent)}/{segment(fact)}", {"text": text}, audience=audience)
    print_json(changed) if as_json else note(f"Corrected {fact}.")


def delete(client: Client, agent: str, fact: str, audience: str | None) -> None:
    """Delete a fact. No earlier message brings it back."""
    client.delete(f"{_facts(client, agent)}/{segment(fact)}", audience=audience)
    note(f"Deleted {fact}.")


def _described(estimate: Json) -> str:
    tokens, cost = estimate["prompt_tokens"] + estimate["completion_tokens"], estimate["cost_usd"]
    price = "Its price is not known." if cost is None else f"That costs about ${cost:,.{2 if cost >= 0.1 else 4}f}."
    return (
        f"Messages to read: {estimate['messages']:,}. That takes up to {estimate['calls']:,} calls of "
        f"{estimate['model']}, and about {tokens:,} tokens. {price}"
    )


def extract(
    client: Client,
    as_json: bool,
    agent: str,
    history: bool,
    background: bool,
    yes: bool,
    dry_run: bool,
    audience: str | None,
) -> None:
    """Extract facts now from the messages that wait. With no user or group, from everybody's."""
    path, client = _facts(client, agent), client.with_timeout(None)
    if history or dry_run:
        estimate = client.get(f"{path}/estimate", history=history, audience=audience)
        if dry_run:
            print_json(estimate) if as_json else say(_described(estimate))
            return
        note(_described(estimate))
        if estimate["messages"] and not yes:
            confirm("Start?")
    done = client.post(f"{path}/extract", {"history": history, "wait": not background}, audience=audience)
    if as_json:
        print_json(done)
    elif background:
        say(f"Messages that the server will read: {done['waiting']:,}.")
    else:
        say(f"Messages read: {done['messages']:,}. New facts: {done['facts']:,}.")
    if done["failed"]:
        raise ScrubjayError(f"Messages that could not be read: {done['failed']:,}. {done['error'] or ''}".strip())
