"""The chat's commands. The first line of each docstring is its help."""

from collections.abc import Callable
from difflib import get_close_matches

from scrubjay.cli.client import segment
from scrubjay.cli.errors import UsageError
from scrubjay.cli.terminal.chat import choosers, reports, work
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.mcp import mcp
from scrubjay.cli.terminal.chat.memory import memory
from scrubjay.cli.terminal.default_agent import create_agent, default_model, describe_model, resolve_local_default
from scrubjay.cli.terminal.local import folder
from scrubjay.cli.terminal.options import MODES
from scrubjay.cli.terminal.session import DEFAULT, Session
from scrubjay.cli.terminal.startup import pinned_agents

OFFLINE = ("help", "exit", "quit", "mode", "usage", "diff", "undo", "jobs")

_KEYS = [
    ("Enter", "Send. During a turn, the agent reads it at its next step"),
    ("Alt-Enter, Ctrl-J", "New line (or end the line with \\)"),
    ("Esc, Ctrl-C", "Cancel the turn"),
    ("Up, Ctrl-R", "Earlier messages"),
    ("Shift-Tab", "Next permission mode"),
    ("@path", "Attach a file"),
    ("!command", "Run it yourself. The agent gets the output with your next message"),
]


def _need_terminal(chat: Chat, usage: str) -> None:
    if not chat.screen.can_ask:
        raise UsageError(f"A list to pick from needs a terminal. Use: {usage}")


def agents(chat: Chat, name: str) -> None:
    """Switch to another agent, or make one"""
    session = chat.session
    if not name:
        _need_terminal(chat, "/agents NAME")
    agent = (
        session.client.agent(name) if name else choosers.pick_agent(session, pinned_agents(session), session.agent_id)
    )
    if agent is choosers.NEW_AGENT:
        model = default_model(session.client) or choosers.pick_model(session, session.model)
        agent = create_agent(session.client, model) if model else None
    if agent and agent["id"] != session.agent_id:
        session.override = None
        session.enter(agent)
        chat.open()
    elif agent and session.speaker["id"] != agent["id"]:
        session.client.post(f"{session.path}/navigation", {"kind": "triage"}, **session.route_params)
        session.find_speaker()
        chat.screen.notice(f"{session.speaker['name']} has the conversation again.")


def pin(chat: Chat, where: str) -> None:
    """Pin this agent (/pin here: in this folder only)"""
    if where not in ("", "here"):
        raise UsageError("Use /pin, or /pin here.")
    chat.session.state.pin(chat.session.agent_id, local=bool(where))
    chat.screen.notice(f"Pinned {chat.session.agent['name']}{' in this folder' if where else ''}.")


def unpin(chat: Chat, _: str) -> None:
    """Remove this agent's pin"""
    chat.session.state.unpin(chat.session.agent_id)
    chat.screen.notice(f"Unpinned {chat.session.agent['name']}.")


def rename(chat: Chat, name: str) -> None:
    """Rename this agent"""
    if not name:
        raise UsageError("Give the new name: /rename NAME")
    session = chat.session
    session.change_speaker({"name": name})
    chat.screen.notice(f"The agent is now {session.speaker['name']}.")


def model(chat: Chat, handle: str) -> None:
    """Change this agent's model"""
    session = chat.session
    if not handle:
        _need_terminal(chat, "/model HANDLE")
    if chosen := describe_model(session.client, handle) if handle else choosers.pick_model(session, session.model):
        session.change_speaker({"model": resolve_local_default(session.client, chosen)["handle"]})
        if session.conversation_model:
            session.conversation = session.client.patch(session.path, {"model": chosen["handle"]})
        session.override = None
        chat.screen.notice(f"The model is now {session.model}.")


def new(chat: Chat, title: str) -> None:
    """Start a conversation, with the same memory"""
    chat.session.enter_new(chat.session.agent)
    if title:
        chat.session.name_conversation(title)
    chat.context_tokens = 0
    chat.screen.notice("This is a new conversation. /resume goes back to an earlier one.")


def resume(chat: Chat, conversation_id: str) -> None:
    """Go back to an earlier conversation"""
    session = chat.session
    if conversation_id:
        session.enter_conversation(conversation_id, session.agent)
    else:
        _need_terminal(chat, "/resume ID")
        session.enter(session.agent, choosers.pick_conversation(session) or session.conversation)
    chat.open()


def fork(chat: Chat, title: str) -> None:
    """Go on in a copy of this conversation"""
    session = chat.session
    source = session.conversation.get("summary") or "the main conversation"
    copy = session.client.post(f"{session.path}/fork", None, **session.route_params)
    session.enter(session.agent, {**copy, "summary": None})
    if title:
        session.name_conversation(title)
    session.ensure_title(f"Fork of {source}")
    chat.screen.notice("You are now in a copy. /resume goes back to the original.")


def clear(chat: Chat, _: str) -> None:
    """Empty the context, and keep the memory"""
    session = chat.session
    if session.conversation_id == DEFAULT:
        session.client.patch(f"/v1/agents/{session.agent_id}/reset-messages", {"add_default_initial_messages": False})
        session.find_speaker()
    else:
        session.enter_new(session.agent)  # the API empties only an agent's main conversation
    session.forget_sent_files()
    chat.context_tokens = 0
    chat.screen.notice("The context is empty. The agent keeps its memory.")


def compact(chat: Chat, _: str) -> None:
    """Summarise older messages to make room"""
    session = chat.session
    with chat.screen.console.status("Summarising", spinner_style="blue"):
        result = session.client.with_timeout(None).post(f"{session.path}/compact", session.route_params)
    session.forget_sent_files()
    chat.context_tokens = 0
    before, after = result["num_messages_before"], result["num_messages_after"]
    chat.screen.notice(f"The context went from {before} messages to {after}. The summary:\n{result['summary']}")


def remember(chat: Chat, fact: str) -> None:
    """Have the agent save something to its memory"""
    chat.send(f"Save this to your memory: {fact}" if fact else "Save to your memory what is worth keeping so far.")


def mode(chat: Chat, name: str) -> None:
    """Show or set what the agent may do unasked"""
    if name and name not in MODES:
        raise UsageError(f"The modes are: {', '.join(MODES)}.")
    permissions = chat.session.permissions
    permissions.mode = name or permissions.mode
    chat.screen.notice(f"The mode is {permissions.mode}." + ("" if name else f" The modes are: {', '.join(MODES)}."))


def help_(chat: Chat, _: str) -> None:
    """List the commands and keys"""
    commands = [(f"/{name}", summary) for name, summary in summaries(chat.session).items()]
    chat.screen.show(reports.grid([*commands, ("", ""), *_KEYS]))


def exit_(chat: Chat, _: str) -> None:
    """Leave (also Ctrl-D)"""
    raise EOFError


_ALL: list[Callable[[Chat, str], None]] = [agents, pin, unpin, rename, model, new, resume, fork, clear, compact]
_ALL += [reports.context, memory, remember, reports.search, reports.skills, mcp, reports.usage]
_ALL += [work.plan, work.diff, work.undo, work.jobs, work.init, work.export]
_COMMANDS = {command.__name__.rstrip("_"): command for command in (*_ALL, mode, help_, exit_)}


def _skill_commands(session: Session) -> dict[str, tuple[str, str]]:
    """The folder's skills that the user may call by name, each with its description and its text."""
    usable = [verdict.skill for verdict in folder.skills(session.folder) if verdict.eligible]
    return {s.name: (s.description or "", s.body) for s in usable if s.user_invocable and s.name not in _COMMANDS}


def _skill_text(session: Session, name: str) -> str | None:
    """Of the folder's skill or else the agent's own, if the user may call it by name."""
    if local := _skill_commands(session).get(name):
        return local[1] or local[0]
    skill = session.client.find(f"/v1/skills/{segment(name)}", agent=session.speaker["id"])
    return (skill["body"] or skill["description"]) if skill and skill["eligible"] and skill["user_invocable"] else None


def summaries(session: Session) -> dict[str, str]:
    own = {name: command.__doc__ or "" for name, command in _COMMANDS.items()}
    return own | {name: " ".join(text.split())[:60] for name, (text, _) in _skill_commands(session).items()}


def run(chat: Chat, name: str, argument: str) -> None:
    if command := _COMMANDS.get("exit" if name.lower() == "quit" else name.lower()):
        command(chat, argument)
    elif text := _skill_text(chat.session, name):
        from scrubjay.context.skills.files import with_arguments

        body = folder.text_attachment(f"{name}/SKILL.md", with_arguments(text, argument))
        chat.send(f"Use the skill {name}. {argument}".strip(), body)
    else:
        nearest = get_close_matches(name, summaries(chat.session), 1)
        raise UsageError(f"There is no /{name}. " + (f"Did you mean /{nearest[0]}?" if nearest else "See /help."))
