"""Search an agent's messages and archive."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import datetime, time
from functools import partial

from scrubjay.cli.client import Client
from scrubjay.cli.command import add_audience_options, command
from scrubjay.cli.output import local_time, print_list
from scrubjay.cli.terminal.options import positive


def configure(parser: ArgumentParser) -> None:
    command(parser, search)
    parser.add_argument("agent", help="its name or id")
    parser.add_argument("query", nargs="+", help="key words or a question")
    add_audience_options(parser)
    for name, day_time, text in (("--since", time.min, "from"), ("--until", time.max, "up to and including")):
        parser.add_argument(name, type=partial(_moment, day_time), metavar="DATE", help=f"{text} this day or time")
    parser.add_argument("--limit", type=positive, default=10, help="results of each kind (default: 10)")


def _moment(day_time: time, text: str) -> str:
    """In the user's zone, unless it names another."""
    try:
        moment = datetime.fromisoformat(text)
        moment = moment if len(text) > len("2027-01-04") else datetime.combine(moment, day_time)
        return moment.astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not a date such as 2027-01-04 or 2027-01-04T09:00") from None


def search(
    client: Client,
    as_json: bool,
    agent: str,
    query: list[str],
    limit: int,
    audience: str | None,
    since: str | None,
    until: str | None,
) -> None:
    """Search an agent's messages and archive. The best of each come first."""
    body = {"agent_id": client.agent(agent)["id"], "query": " ".join(query), "limit": limit}
    body |= {"start_date": since, "end_date": until}
    messages = client.post("/v1/messages/search", body, audience=audience)
    passages = [
        hit["passage"] | {"snippet": hit["snippet"]}
        for hit in client.post("/v1/passages/search", body, audience=audience)
    ]
    rows = [(each["id"], local_time(each["created_at"]), "archive", each["snippet"]) for each in passages]
    rows += [
        (each["message_id"], local_time(each["created_at"]), each["message_type"].split("_")[0], each["snippet"])
        for each in messages
    ]
    found = {"messages": messages, "passages": passages}
    print_list(found, as_json, ["id", "when", "from", "text"], rows, "Nothing was found.")
