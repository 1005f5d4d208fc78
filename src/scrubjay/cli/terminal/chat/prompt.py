"""The line editor: history, several lines, and completion of commands and files."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from scrubjay.cli.output import printable
from scrubjay.cli.terminal.chat.reminders import ReminderWatch
from scrubjay.cli.terminal.local import files
from scrubjay.cli.terminal.session import Session

_STYLE = Style.from_dict(
    {
        "prompt": "ansiblue bold",
        "placeholder": "dim",
        "bottom-toolbar": "noreverse dim",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default ansiblue bold noreverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default ansiblue",
        "scrollbar.background": "bg:default",
    }
)
_MAX_FILES = 20_000
_LISTING_TTL = 5  # seconds
_EXIT_WINDOW = 2  # seconds in which a second Ctrl-C leaves


class _Completions(Completer):
    def __init__(self, session: Session, commands: Mapping[str, str]) -> None:
        self._folder, self._commands = session.folder, commands
        self._files: list[str] = []
        self._listed_at: float | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[\w-]*", before):
            for name, summary in self._commands.items():
                if f"/{name}".startswith(before):
                    yield Completion(f"/{name}", -len(before), display_meta=printable(summary))
        elif mention := re.search(r"(?<!\S)@(\S*)\Z", before):
            wanted = mention[1].casefold()
            matches = [name for name in self._listing() if wanted in name.casefold()]
            matches.sort(key=lambda name: (not name.rpartition("/")[2].casefold().startswith(wanted), len(name)))
            for name in matches[:50]:
                yield Completion(f'@"{name}"' if " " in name else f"@{name}", -len(mention[0]), display=name)

    def _listing(self) -> list[str]:
        if self._listed_at is None or time.monotonic() - self._listed_at > _LISTING_TTL:
            self._files = [name for name in islice(files.walk(self._folder), _MAX_FILES) if name.isprintable()]
            self._listed_at = time.monotonic()
        return self._files


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        if string.lower().split()[:2] != ["/mcp", "add"]:  # which may hold a key
            super().store_string(string)


class Prompt:
    def __init__(
        self, session: Session, commands: Mapping[str, str], status: Callable[[], str], remind: Callable[[str], None]
    ) -> None:
        self._session, self._status, self._reminders = session, status, ReminderWatch(session, remind)
        self._interrupted_at = -float(_EXIT_WINDOW)
        history = session.state.path.with_name("history")
        history.touch(mode=0o600)
        self._editor: PromptSession[str] = PromptSession(
            [("class:prompt", "❯ ")],
            multiline=True,
            prompt_continuation="  ",
            placeholder=[("class:placeholder", "Write a message, @ for a file, / for commands")],
            history=_History(history),
            completer=ThreadedCompleter(_Completions(session, commands)),
            reserve_space_for_menu=6,
            bottom_toolbar=self._toolbar,
            key_bindings=self._bindings(),
            style=_STYLE,
            erase_when_done=True,
            enable_open_in_editor=True,
            enable_suspend=True,
        )
        self._editor.app.ttimeoutlen = 0.05

    def read(self) -> str:
        """Raises EOFError when the user leaves."""
        try:
            return self._editor.prompt(pre_run=self._watch_reminders)
        finally:
            self._reminders.show()

    def _watch_reminders(self) -> None:
        self._editor.app.create_background_task(self._reminders.run())

    def _toolbar(self) -> StyleAndTextTuples:
        return [("", "  Press Ctrl-C again to leave" if self._leaving() else f"  {printable(self._status())}")]

    def _leaving(self) -> bool:
        return time.monotonic() - self._interrupted_at < _EXIT_WINDOW

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        empty = Condition(lambda: not self._editor.default_buffer.text)
        keys.add("enter", filter=~is_searching)(_enter)
        keys.add("c-j")(lambda event: event.current_buffer.newline(copy_margin=False))
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        keys.add("c-c", filter=~is_searching & ~empty)(lambda event: event.current_buffer.reset(append_to_history=True))
        keys.add("c-c", filter=~is_searching & empty)(self._interrupt)
        keys.add("s-tab", filter=~has_completions)(self._next_mode)
        return keys

    def _interrupt(self, event: KeyPressEvent) -> None:
        if self._leaving():
            event.app.exit(exception=EOFError)
        elif event.app.loop:
            self._interrupted_at = time.monotonic()
            event.app.loop.call_later(_EXIT_WINDOW, event.app.invalidate)

    def _next_mode(self, event: KeyPressEvent) -> None:
        """Unrestricted is left out, so that it can't be chosen by accident."""
        permissions = self._session.permissions
        following = {"default": "accept-edits", "accept-edits": "plan", "plan": "read-only"}
        permissions.mode = following.get(permissions.mode, "default")


def _enter(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    chosen = buffer.complete_state and buffer.complete_state.current_completion
    if chosen and chosen.text.startswith("@"):
        buffer.complete_state = None
        buffer.insert_text(" ")
    elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
        buffer.delete_before_cursor()
        buffer.newline(copy_margin=False)
    elif buffer.text.strip():
        buffer.validate_and_handle()
