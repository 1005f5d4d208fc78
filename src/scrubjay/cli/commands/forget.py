"""Erase messages, passages, facts and what was saved from them, for good."""

import sys
from argparse import ArgumentParser

from scrubjay.cli.client import Client, Json
from scrubjay.cli.command import add_audience_options, command
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_table, say
from scrubjay.domain.errors import ScrubjayError

_LIMIT = 200
_ONLY_THE_OWNERS = (
    "Only the owner's memory was searched. For a user's, add --user ID (see: scrubjay users list). "
    "For a group chat's, add --group KEY (its `audience` in GET /v1/conversations/)."
)


def configure(parser: ArgumentParser) -> None:
    command(parser, forget)
    parser.add_argument("target", metavar="AGENT|ID", help="an agent, or the id of a message, passage or fact")
    parser.add_argument("query", nargs="*", help="after an agent: words that every match has")
    add_audience_options(parser)
    asking = parser.add_mutually_exclusive_group()
    asking.add_argument("-y", "--yes", action="store_true", help="erase all matches without asking")
    asking.add_argument("-n", "--dry-run", action="store_true", help="only show the matches")


def forget(
    client: Client, as_json: bool, target: str, query: list[str], yes: bool, dry_run: bool, audience: str | None
) -> None:
    """Erase one item, or the matches of a search that you confirm, and name what may still tell of it."""
    if query:
        _forget_matches(client, as_json, target, " ".join(query), yes, dry_run, audience)
    elif dry_run or not target.startswith(("message-", "passage-", "fact-")):
        raise UsageError("Give an agent and the words to look for, or else just the id of a message, passage or fact.")
    else:
        result = client.with_timeout(None).post("/v1/forget", {"id": target}, audience=audience)
        print_json(result) if as_json else _report([result])


def _forget_matches(
    client: Client, as_json: bool, agent: str, query: str, yes: bool, dry_run: bool, audience: str | None
) -> None:
    body = {"agent_id": client.agent(agent)["id"], "query": query, "limit": _LIMIT}
    matches = client.post("/v1/forget/search", body, audience=audience)
    if not as_json:
        rows = [(n, m["id"], local_time(m["created_at"]), m["kind"], m["text"]) for n, m in enumerate(matches, 1)]
        print_table(["#", "id", "when", "from", "text"], rows, empty="Nothing was found.")
    if not matches and audience is None:
        note(_ONLY_THE_OWNERS)
    erased = []
    if matches and not dry_run:
        ids = [match["id"] for match in (matches if yes else _choose(matches, shown=not as_json))]
        erased = client.with_timeout(None).post("/v1/forget/matches", {"ids": ids, "query": query})
    if as_json:
        print_json({"matches": matches, "erased": erased})
    elif erased:
        _report(erased)
    if len(matches) >= _LIMIT:
        note("There may be more matches. Run the command again.")


def _choose(matches: list[Json], *, shown: bool) -> list[Json]:
    if not (shown and sys.stdin.isatty()):
        raise UsageError("Nothing was erased. Pass --yes to erase all matches, or --dry-run only to list them.")
    print("Erase which, for good? Give numbers, or all. [none] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().lower().replace(",", " ").split()
    if answer == ["all"]:
        return matches
    numbered = {str(n): match for n, match in enumerate(matches, 1)}
    if answer in ([], ["none"]):
        raise ScrubjayError("Nothing was erased.")
    if unknown := [each for each in answer if each not in numbered]:
        raise UsageError(f"Nothing was erased: {unknown[0]!r} is not a number from 1 to {len(matches)}.")
    return [numbered[each] for each in dict.fromkeys(answer)]


def _remaining(result: Json) -> dict[str, tuple[str, bool]]:
    remaining = {
        b["id"]: (f"block {b['label']}, version {', '.join(map(str, b['versions']))}", b["quotes_it"])
        for b in result["blocks"]
    }
    for key, what in (("summaries", "summary"), ("passages", "passage"), ("schedules", "schedule")):
        remaining |= {each["id"]: (what, each["quotes_it"]) for each in result[key]}
    return remaining | dict.fromkeys(result["quoting_message_ids"], ("message", True))


def _report(erased: list[Json]) -> None:
    remaining: dict[str, tuple[str, bool]] = {}
    for result in erased:
        counts = {
            "messages": len(result["redacted_message_ids"]),
            "reminders": len(result["redacted_schedule_ids"]),
            "summaries": len(result["erased_summary_ids"]),
            "passages": len(result["erased_passage_ids"]),
            "facts": len({*result["erased_fact_ids"]} - {result["id"]}),
            "blocks": len(result["redacted_block_ids"]),
        }
        copies = ", ".join(f"{what}: {count}" for what, count in counts.items() if count)
        what = f"the matches in {result['id']}" if result["id"].startswith("block-") else result["id"]
        say(f"Erased {what}" + (f", and its copies ({copies})." if copies else "."))
        for sentence in result["erased_sentences"]:
            say(f"  Taken out of memory: {sentence}")
        gone = {result["id"], *result["erased_summary_ids"], *result["erased_passage_ids"]}
        remaining = {id: each for id, each in remaining.items() if id not in gone} | _remaining(result)
    if remaining:
        say("These may still tell of it:")
        rows = [(id, what, "yes" if quotes else "no") for id, (what, quotes) in remaining.items()]
        print_table(["id", "what", "quotes it"], rows)
    else:
        say("Nothing else that was stored since seems to tell of it.")
    if not erased[-1]["log_emptied"]:
        note("The database's own log and old row versions keep it until they are recycled.")
