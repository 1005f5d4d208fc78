"""Draws a conversation: finished parts go to the scrollback, and the part being written is redrawn below them."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text
from rich.theme import Theme

from scrubjay.cli.client import Json
from scrubjay.cli.output import printable
from scrubjay.cli.terminal.chat import calls, render
from scrubjay.cli.terminal.chat.block_splitter import BlockSplitter
from scrubjay.cli.terminal.chat.keys import KeyWatcher
from scrubjay.cli.terminal.chat.pickers import Row, pick
from scrubjay.cli.terminal.chat.render import ACCENT, ChatMarkdown, Margin, plain
from scrubjay.cli.terminal.listener import Listener, PermissionAnswer, PermissionRequest
from scrubjay.cli.terminal.messages import CALL_TYPES, OpenCalls, ToolCall, text_of, typed_text

# The terminal's own colours, which suit both light and dark backgrounds.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none", "markdown.item.bullet": "none"})
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_DIFF_LINES = 24
_RESULT_LINES = 4
_LIVE_LINES = 10


class Screen(Listener):
    wants_tokens = True

    def __init__(self, interactive: bool) -> None:
        self.console = Console(theme=_THEME, highlight=False, markup=False, emoji=False)
        self.can_ask = interactive
        self.blocks: dict[str, str] = {}  # memory as last seen, for diffs
        self.speaker = ""  # the agent that spoke last
        self._keys = KeyWatcher() if interactive else None
        self._live: Live | None = None
        self._cancel: Callable[[], None] = lambda: None
        self._steer: Callable[[str], bool] | None = None
        self._output = ""  # of the running command
        self._lock = threading.Lock()  # the live area is drawn by another thread
        self._message: tuple[str, str] | None = None  # the kind and id of the one being written
        self._text, self._mark, self._splitter = "", "", BlockSplitter()
        self._activity, self._started_at = "", 0.0
        self._asked: str | None = None

    def show(self, content: RenderableType, mark: str = "  ", style: str = "none") -> None:
        self._finish_message()
        self.console.print(Group(Margin(content, mark, style), ""))

    def notice(self, text: str) -> None:
        self.show(plain(text, "dim"))

    def error(self, text: str) -> None:
        self.show(plain(text, "red"), "✗ ", "red")

    def user(self, text: str) -> None:
        self.show(plain(text, "bold"), "❯ ", f"bold {ACCENT}")

    def reminder(self, text: str) -> None:
        self.show(Group(plain("Reminder", "bold yellow"), ChatMarkdown(text)), "● ", "yellow")
        self.console.bell()

    def replay(self, history: list[Json]) -> None:
        open_calls = OpenCalls()
        for message in history:
            kind = message["message_type"]
            if kind == "user_message":
                text = text_of(message["content"])
                if (message.get("sender_id") or "").startswith("agent-"):  # as when an agent hands over
                    self.show(plain(text, "dim"), "⇢ ", "magenta")
                elif not _is_automatic(text):
                    self.user(typed_text(message["content"]) or text)
            elif kind in CALL_TYPES:
                open_calls.add(message)
            elif kind == "tool_return_message":
                for call, ok, text in open_calls.close(message):
                    self.result(call, ok, text)
            elif kind != "reasoning_message":
                self.event(message)
        self._finish_message()

    @contextmanager
    def working(
        self, cancel: Callable[[], None], steer: Callable[[str], bool] | None = None, activity: str = "Thinking"
    ) -> Iterator[None]:
        """`steer` is offered each line that is typed meanwhile, on another thread, and says whether it took it."""
        self._cancel, self._steer, self._output = cancel, steer, ""
        self._activity, self._started_at = activity, time.monotonic()
        self._resume()
        try:
            yield
        finally:
            self._finish_message()
            self._pause()
            if self._keys:
                self._keys.store_typeahead()

    def event(self, message: Json) -> None:
        kind = message["message_type"]
        if kind == "assistant_message":
            if (name := message.get("name")) and name != self.speaker:  # a handoff that is out of view
                self.speaker = name
                self.show(plain(name, "magenta"), "⇢ ", "magenta")
            self._write(message, text_of(message["content"]))
        elif kind == "reasoning_message":
            self._write(message, message.get("reasoning") or "")
        elif kind == "summary_message":
            self.notice("Older messages were summarised to make room.")
        elif kind == "event_message" and message.get("event_type") == "handoff":
            names = message["event_data"]
            self.speaker, self.blocks = names["to"], {}
            self.show(plain(f"{names['from']} handed over to {names['to']}", "magenta"), "⇢ ", "magenta")

    def tool_call(self, call: ToolCall) -> None:
        self._finish_message()
        self._activity = f"{call.name} {calls.subject(call) if call.json.endswith('}') else ''}"

    def output(self, text: str) -> None:
        self._output = text

    def result(self, call: ToolCall, ok: bool, text: str, diff: str = "") -> None:
        self._activity, self._output = "Thinking", ""
        name, subject, style = call.name, calls.subject(call), "green" if ok else "red"
        if ok and (edit := calls.memory_edit(call, self.blocks)):
            name, (subject, diff), style = "memory", edit, "magenta"
        if diff:
            body: RenderableType = render.diff(diff, _DIFF_LINES)
        elif ok and name == "read":
            count = sum(line[:1].isdigit() for line in text.split("\n"))
            body = plain("1 line" if count == 1 else f"{count} lines", "dim")
        elif name in ("shell", "shell_job"):
            body = render.ending(text, 2 * _RESULT_LINES if ok else 5 * _RESULT_LINES)
        else:
            body = render.excerpt(text, _RESULT_LINES if ok else 3 * _RESULT_LINES)
        asked, self._asked = self._asked, None
        if asked == call.id:  # its heading is on screen already
            self.show(body, "  └ ", style)
        else:
            heading = _heading(name, " ".join(subject.split()))
            heading.no_wrap, heading.overflow = True, "ellipsis"
            self.show(Group(heading, Margin(body, "  " if diff else "└ ", "dim")), "● ", style)

    def ask(self, question: PermissionRequest) -> PermissionAnswer | None:
        self._finish_message()
        if self._keys:
            self._keys.wait_for_pause()
        self._pause()
        call, self._asked = question.call, question.call.id
        # In full, however long: this is what the user agrees to.
        heading, diff = _heading(call.name, calls.subject(call)), question.diff
        self.console.print(Margin(Group(heading, Margin(render.diff(diff))) if diff else heading, "● ", "yellow"))
        try:
            return _answer(question)
        finally:
            self._resume()

    def ask_about_plan(self) -> str | None:
        """The mode in which to carry it out, or None to go on planning. One who has typed ahead isn't asked."""
        if self._keys is None or self._keys.has_typeahead():
            return None
        options: list[tuple[Row, str | None]] = [
            (Row("Yes, and ask before each edit", key="y"), "default"),
            (Row("Yes, and accept its edits", key="a"), "accept-edits"),
            (Row("No, keep planning", key="n"), None),
        ]
        return pick("Go ahead with this plan?", options)

    def _write(self, message: Json, delta: str) -> None:
        key = (message["message_type"], message["id"])
        if key != self._message:
            self._finish_message()
            self._message, self._mark = key, "● "
        self._activity = "Writing" if key[0] == "assistant_message" else "Thinking"
        text = self._text + delta
        finished, rest = self._splitter.split(text) if "\n" in text[-len(delta) - 1 :] else ("", text)
        self._commit(finished, rest)

    def _finish_message(self) -> None:
        self._commit(self._text, "")
        self._splitter = BlockSplitter()

    def _commit(self, finished: str, rest: str) -> None:
        block = self._block(finished) if finished.strip() else None
        with self._lock:
            self._text, self._mark = rest, "  " if block else self._mark
        if block:
            if self._live:
                self._live.refresh()  # or the finished text would be drawn twice for a moment
            self.console.print(Group(block, ""))

    def _block(self, text: str, last: int = 0) -> Margin:
        if self._message and self._message[0] == "reasoning_message":
            return Margin(plain(text.strip(), "dim italic"), last=last)
        return Margin(ChatMarkdown(text), self._mark, ACCENT, last)

    def _draw(self) -> RenderableType:
        parts: list[RenderableType]
        with self._lock:
            # What scrolls off the top can't be redrawn, so a long block shows its end until it is finished.
            rows = max(self.console.height - 5, 1)
            parts = [self._block(render.tail(self._text, rows), rows), ""] if self._text.strip() else []
        if output := self._output.strip("\n"):
            parts.append(Margin(render.ending(output, 2 * _LIVE_LINES), last=min(_LIVE_LINES, rows)))
        elapsed = time.monotonic() - self._started_at
        activity = Text(printable(" ".join(self._activity[:300].split())))
        activity.truncate(max(self.console.width - 28, 10), overflow="ellipsis")
        spinner = _SPINNER[int(elapsed * 10) % len(_SPINNER)]
        parts.append(Text.assemble((f"{spinner} ", ACCENT), activity, (f" · {elapsed:.0f}s · Esc cancels", "dim")))
        if self._keys and (typed := self._keys.typed.replace("\n", " ⏎ ")):
            parts.append(plain(f"❯ {typed[-(self.console.width - 4) :]}".replace("\r", " "), "dim"))
        return Group(*parts)

    def _submit(self, line: str) -> bool:
        if taken := bool(self._steer and line.strip() and self._steer(line.strip())):
            self.console.print(Group(Margin(plain(line.strip(), "bold"), "❯ ", f"bold {ACCENT}"), ""))
        return taken

    def _resume(self) -> None:
        if self._keys:
            self._keys.start(self._cancel, self._submit)
            self._live = Live(console=self.console, get_renderable=self._draw, transient=True, refresh_per_second=12)
            self._live.start(refresh=True)

    def _pause(self) -> None:
        if self._keys and self._live:
            self._live.stop()
            self._live = None
            self._keys.stop()


def _heading(name: str, subject: str) -> Text:
    return Text.assemble((printable(name), "bold"), " ", printable(subject), overflow="fold")


def _answer(question: PermissionRequest) -> PermissionAnswer | None:
    explain = PermissionAnswer(False, reason="?")
    options = [
        (Row("Yes", key="y"), PermissionAnswer(True)),
        (Row(f"Yes, always for this {question.about}", key="a"), PermissionAnswer(True, always=True)),
        (Row("No", key="n"), PermissionAnswer(False)),
        (Row("No, and tell the agent why", key="t"), explain),
    ]
    answer = pick("Allow this?", options)
    if answer is not explain:
        return answer
    try:
        return PermissionAnswer(False, reason=PromptSession[str]("  Why not? ", erase_when_done=True).prompt())
    except (KeyboardInterrupt, EOFError):
        return None


def _is_automatic(text: str) -> bool:
    """Letta's servers file summaries and heartbeats as JSON from the user."""
    try:
        return text.startswith("{") and json.loads(text).get("type") in ("system_alert", "heartbeat", "login")
    except (ValueError, RecursionError):
        return False
