"""The chat's commands that only show something."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich.console import Group
from rich.table import Table
from rich.text import Text

from scrubjay.cli.client import Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time
from scrubjay.cli.skill_summary import skill_summary
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.render import ACCENT, plain
from scrubjay.cli.terminal.local import folder
from scrubjay.cli.terminal.messages import text_of
from scrubjay.cli.terminal.turn import total_cost
from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.text import dollars

_BAR = 30
_HITS = 10
_CONTEXT_PARTS = {
    "Instructions": "num_tokens_system",
    "Memory": "num_tokens_core_memory",
    "Recalled": "num_tokens_external_memory_summary",
    "Tools": "num_tokens_functions_definitions",
    "Summary": "num_tokens_summary_memory",
    "Messages": "num_tokens_messages",
}


def grid(rows: Iterable[tuple[str, ...]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for first, *rest in rows:
        table.add_row(plain(first, ACCENT), *map(plain, rest))
    return table


def _show(chat: Chat, rows: list[tuple[str, ...]], empty: str) -> None:
    chat.screen.show(grid(rows) if rows else plain(empty, "dim"))


def context(chat: Chat, _: str) -> None:
    """Show what fills the context window"""
    session = chat.session
    conversation_id = None if session.route_params else session.conversation_id
    report = session.client.get(
        f"/v1/agents/{session.agent_id}/context", conversation_id=conversation_id, include_image_data=False
    )
    used, size = report["context_window_size_current"], report["context_window_size_max"]
    filled = min(-(-used * _BAR // size), _BAR)
    figures = f"  {used:,} of {size:,} tokens ({used / size:.0%})"
    bar = Text.assemble(("━" * filled, ACCENT), ("─" * (_BAR - filled), "dim"), figures)
    chat.screen.show(Group(bar, grid((name, f"{report.get(key) or 0:>7,}") for name, key in _CONTEXT_PARTS.items())))


def search(chat: Chat, query: str) -> None:
    """Search this agent's past messages"""
    if not query:
        raise UsageError("Say what to look for: /search WORDS")
    session = chat.session
    body = {"query": query, "agent_id": session.speaker["id"], "limit": _HITS}
    try:
        hits = session.client.post("/v1/messages/search", body)
    except ApiError as error:
        if error.status != 400 or not session.is_letta:
            raise
        # Letta's server searches only through a hosted service.
        chat.screen.notice("This server can't search. Looking through this conversation's latest messages.")
        hits = [hit for hit in session.history(200) if query.casefold() in _words(hit).casefold()][-_HITS:]
    speakers = {"user_message": "you", "assistant_message": session.speaker["name"]}
    rows: list[tuple[str, ...]] = [
        (local_time(hit.get("created_at") or hit.get("date")), speakers[hit["message_type"]], _around(query, hit))
        for hit in hits
        if hit.get("message_type") in speakers
    ]
    _show(chat, rows, "Nothing found.")


def _words(message: Json) -> str:
    return " ".join(text_of(message.get("content")).split())


def _around(query: str, message: Json) -> str:
    text = _words(message)
    start = max(text.lower().find(query.lower().split()[0]) - 60, 0)
    return f"{'…' * (start > 0)}{text[start : start + 200]}{'…' * (len(text) > start + 200)}"


def skills(chat: Chat, _: str) -> None:
    """List the skills, and why any is off"""
    from scrubjay.context.description import describe_skill

    session = chat.session
    found = [describe_skill(verdict) | {"source": "folder"} for verdict in folder.skills(session.folder)]
    found += session.client.find("/v1/skills", agent=session.speaker["id"]) or []
    rows: list[tuple[str, ...]] = [(skill["name"], skill["source"], skill_summary(skill)[:160]) for skill in found]
    _show(chat, rows, "No skills. Install one with: scrubjay skills add SOURCE")


def _amount(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost)


def usage(chat: Chat, _: str) -> None:
    """Show tokens, costs and budgets"""
    names = {"Model calls": "step_count", "Input tokens": "prompt_tokens", "  cached": "cached_input_tokens"}
    names["Output tokens"] = "completion_tokens"
    rows = [(name, f"{chat.usage[key]:>9,}") for name, key in names.items()]
    if chat.usage["step_count"]:
        cost = _amount(total_cost(chat.costs))
        rows.append(("Cost", f"{cost:>9}"))
    client, agent, today = chat.session.client, chat.session.speaker["id"], datetime.now(UTC).date()
    for name, start in {"Agent, today": today, "Agent, this month": today.replace(day=1)}.items():
        for total in client.find("/v1/usage", agent_id=agent, start_date=str(start)) or ():
            cost = _amount(total["cost_usd"])
            rows.append((name, f"{cost:>9}{' and more' if 0 < total['unpriced_calls'] < total['calls'] else ''}"))
    for each in client.find("/v1/usage/budgets", agent_id=agent) or ():
        spent = (
            f"{dollars(each['spent_usd']):>9} of {dollars(each['limit_usd'])}, until {local_time(each['resets_at'])}"
        )
        rows.append((f"{each['kind'].capitalize()}'s {each['period']} budget", spent))
    chat.screen.show(grid(rows))
