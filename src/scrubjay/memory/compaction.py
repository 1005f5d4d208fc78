"""Chooses the messages that leave a window."""

from collections.abc import Sequence

from scrubjay.domain.messages import Message
from scrubjay.memory.prompt_history import message_tokens

Group = list[Message]


def _groups(window: Sequence[Message]) -> list[Group]:
    """The units that leave whole: a message, together with the answers to its calls."""
    groups: list[Group] = []
    for message in window:
        if message.role == "summary" or message.origin == "note":
            continue
        if groups and message.role in ("tool", "approval"):
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def _opens_turn(group: Group) -> bool:
    return group[0].role in ("user", "system") and group[0].origin != "heartbeat"


def _start_of_turn(groups: Sequence[Group]) -> int:
    """Where the newest turn's input begins."""
    start = next((i for i in reversed(range(len(groups))) if _opens_turn(groups[i])), 0)
    run_id = groups[start][0].run_id if start else None
    while start and run_id and _opens_turn(groups[start - 1]) and groups[start - 1][0].run_id == run_id:
        start -= 1
    return start


def to_evict(window: Sequence[Message], share: float, budget: int, *, mid_turn: bool) -> list[Message]:
    """The oldest `share` of the window, and more until the rest is within `budget` tokens. Empty if none can go.

    Old summaries and notes go along. In mid-turn, the turn's input and its last step always stay, and its other steps
    go only if the budget demands it.
    """
    groups = _groups(window)
    sizes = [message_tokens(group) for group in groups]
    total = kept = sum(sizes)
    turn = _start_of_turn(groups) if mid_turn else len(groups)
    leaving: list[Message] = []
    for index, (group, size) in enumerate(zip(groups, sizes, strict=True)):
        fits = kept <= budget
        if fits and (index >= turn or (total - kept >= share * total and _opens_turn(group))):
            break
        if index < turn or not (_opens_turn(group) or index == len(groups) - 1):
            leaving += group
            kept -= size
    if not leaving:
        return []
    return [message for message in window if message.role == "summary" or message.origin == "note"] + leaving
