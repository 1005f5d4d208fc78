"""Find and merge an agent's duplicate memories, or undo a merge."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import command
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, note, print_json, print_list, print_table

_BATCH = 400


def configure(parser: ArgumentParser) -> None:
    command(parser, duplicates)
    parser.add_argument("agent", help="its name or id")
    parser.add_argument("--similarity", type=float, help="the least cosine of two similar passages (default: 0.92)")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--merge", action="store_true", help="merge the passages that say exactly the same")
    action.add_argument("--merge-ids", nargs="+", metavar="ID", help="merge these passages into the first")
    action.add_argument("--history", action="store_true", help="list the merges that can be undone")
    action.add_argument("--undo", nargs="+", metavar="ID", help="undo the newest merge into each of these passages")


def duplicates(
    client: Client,
    as_json: bool,
    agent: str,
    similarity: float | None,
    merge: bool,
    merge_ids: list[str] | None,
    history: bool,
    undo: list[str] | None,
) -> None:
    """List the passages of an agent's archive that say the same, and those that are only similar."""
    archives = client.get("/v1/archives/", agent_id=client.agent(agent)["id"])
    if not archives:
        if merge_ids or undo:
            raise UsageError(f"{agent} has no archive.")
        _show(as_json, [], [])
        return
    path = f"/v1/archives/{archives[0]['id']}"
    if history:
        _show_history(as_json, list(client.pages(f"{path}/merges")))
    elif undo:
        restored = [passage for id in undo for passage in client.post(f"{path}/passages/{segment(id)}/unmerge")]
        _show_passages(as_json, restored)
    elif merge_ids:
        _show_passages(as_json, [client.post(f"{path}/passages/merge", {"passage_ids": merge_ids})])
        note(f"To undo this: scrubjay duplicates {agent} --undo {merge_ids[0]}")
    else:
        same = client.get(f"{path}/duplicates", exact="true")
        for group in same if merge else ():
            for start in range(1, len(group), _BATCH):
                ids = [passage["id"] for passage in (group[0], *group[start : start + _BATCH])]
                client.post(f"{path}/passages/merge", {"passage_ids": ids})
        repeats = {passage["id"] for group in same for passage in group[1:]}
        alike = client.get(f"{path}/duplicates", similarity=similarity)
        similar = [rest for group in alike if len(rest := [p for p in group if p["id"] not in repeats]) > 1]
        _show(as_json, same, [] if merge and as_json else similar, merged=merge)


def _show(as_json: bool, same: list[list[Json]], similar: list[list[Json]], merged: bool = False) -> None:
    if as_json:
        print_json([*same, *similar])
        return
    labels = ("kept", "merged") if merged else ("keep", "merge")
    groups = [("same", labels, group) for group in same] + [("similar", ("", ""), group) for group in similar]
    rows = [
        (number, kind, actions[index > 0], passage["id"], passage["text"])
        for number, (kind, actions, group) in enumerate(groups, 1)
        for index, passage in enumerate(group)
    ]
    print_table(["group", "kind", "action", "id", "text"], rows, empty="No duplicates.")
    if same and merged:
        note("To undo a merge, give --undo the id that was kept.")
    elif same:
        note("--merge merges those that say the same.")
    if similar:
        note("Similar passages may differ in meaning. To merge some, name them: --merge-ids KEEP OTHER...")


def _show_passages(as_json: bool, passages: list[Json]) -> None:
    print_list(passages, as_json, ["id", "text"], [(passage["id"], passage["text"]) for passage in passages])


def _show_history(as_json: bool, merges: list[Json]) -> None:
    rows = [(local_time(m["created_at"]), m["passage_id"], p["id"], p["text"]) for m in merges for p in m["merged"]]
    print_list(merges, as_json, ["when", "kept", "merged", "text"], rows, "No merges.")
