"""Find and merge an agent's near-duplicate memories."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, print_json, print_table


def configure(parser: ArgumentParser) -> None:
    command(parser, duplicates)
    parser.add_argument("agent", help="its name or id")
    parser.add_argument("--similarity", type=float, help="the least cosine of two duplicates (default: 0.92)")
    parser.add_argument("--merge", action="store_true", help="keep the first of each group, and delete the rest")


def duplicates(client: Client, as_json: bool, agent: str, similarity: float | None, merge: bool) -> None:
    """List the passages of an agent's archive that say nearly the same."""
    archives = client.get("/v1/archives/", agent_id=client.agent(agent)["id"])
    path = f"/v1/archives/{archives[0]['id']}" if archives else ""
    groups = client.get(f"{path}/duplicates", similarity=similarity) if path else []
    for group in groups if merge else ():
        for start in range(1, len(group), 400):
            ids = [passage["id"] for passage in (group[0], *group[start : start + 400])]
            client.post(f"{path}/passages/merge", {"passage_ids": ids})
    if as_json:
        print_json(groups)
        return
    fates = ("kept", "deleted") if merge else ("keep", "drop")
    rows = [
        (number, fates[place > 0], passage["id"], passage["text"])
        for number, group in enumerate(groups, 1)
        for place, passage in enumerate(group)
    ]
    print_table(["group", "action", "id", "text"], rows, empty="No duplicates.")
    if groups and not merge:
        note("Add --merge to carry this out.")
