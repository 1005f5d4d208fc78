"""Watches the keyboard while a turn runs."""

import re
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

_POLL_SECONDS = 0.05  # also how long a lone Esc waits to prove that it doesn't begin a sequence
_TYPING_PAUSE = 1.0  # seconds without a key, after which the user has stopped typing
_PLAIN_KEYS = (Keys.Backspace, Keys.ControlU, Keys.ControlW, Keys.ControlJ, Keys.BracketedPaste)


@contextmanager
def keep_typeahead() -> Iterator[None]:
    """Keeps what is typed while nothing reads, as during a download, just as it was typed.

    Left to itself, the terminal turns Enter into Ctrl-J, which the prompt takes for a new line.
    """
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        held = termios.tcgetattr(sys.stdin)
        held[tty.IFLAG] &= ~termios.ICRNL
        termios.tcsetattr(sys.stdin, termios.TCSANOW, held)
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


class KeyWatcher:
    """Esc or Ctrl-C calls `cancel`, and a second Ctrl-C interrupts the main thread.

    Enter offers the line to `submit`. What that doesn't take is kept for the next prompt. It never reaches a question
    that comes up in between, so nobody allows a command by typing ahead.
    """

    def __init__(self) -> None:
        self._input: Input | None = create_input() if sys.platform != "win32" else None
        self._typeahead: list[KeyPress] = []
        self._running = ExitStack()
        self._typed_at = -_TYPING_PAUSE

    @property
    def typed(self) -> str:
        text = ""
        for press in list(self._typeahead):
            if press.key == Keys.Backspace:
                text = text[:-1]
            elif press.key == Keys.ControlU:
                text = text[: text.rfind("\n") + 1]
            elif press.key == Keys.ControlW:
                text = re.sub(r"\S*[ \t]*\Z", "", text, count=1)
            elif press.key in (Keys.Enter, Keys.ControlJ):
                text += "\n"
            elif press.key == Keys.BracketedPaste or not isinstance(press.key, Keys):
                text += press.data
        return text

    def start(self, cancel: Callable[[], None], submit: Callable[[str], bool]) -> None:
        if self._input:
            self._typeahead += get_typeahead(self._input)
            self._running.enter_context(self._input.raw_mode())
            done = threading.Event()
            thread = threading.Thread(target=self._watch, args=(self._input, cancel, submit, done), daemon=True)
            thread.start()
            self._running.callback(thread.join)
            self._running.callback(done.set)

    def wait_for_pause(self) -> None:
        """A question that appeared in the middle of a word would be answered by its next letter."""
        while (left := self._typed_at + _TYPING_PAUSE - time.monotonic()) > 0:
            time.sleep(left)

    def stop(self) -> None:
        self._running.close()

    def store_typeahead(self) -> None:
        if self._input:
            store_typeahead(self._input, self._typeahead)
            self._typeahead = []

    def has_typeahead(self) -> bool:
        if self._input is None:
            return False
        store_typeahead(self._input, waiting := get_typeahead(self._input))
        return bool(waiting)

    def _is_plain_line(self) -> bool:
        """False if it needs the prompt's editor, or stands behind a line that waits for the prompt."""
        keys = [press.key for press in self._typeahead]
        return all(key in _PLAIN_KEYS or not isinstance(key, Keys) for key in keys) and not self.typed.endswith("\\")

    def _watch(
        self, keyboard: Input, cancel: Callable[[], None], submit: Callable[[str], bool], done: threading.Event
    ) -> None:
        cancelled = False
        while not keyboard.closed:
            ready = select.select([keyboard.fileno()], [], [], _POLL_SECONDS)[0]
            presses = keyboard.read_keys() if ready else keyboard.flush_keys()
            for press in presses:
                if press.key == Keys.ControlC and cancelled:
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                elif press.key == Keys.ControlC or (press.key == Keys.Escape and press is presses[-1]):
                    cancelled = True
                    cancel()
                elif press.key == Keys.Enter and not cancelled and self._is_plain_line() and submit(self.typed):
                    self._typeahead = []
                elif press.key != Keys.CPRResponse:
                    self._typeahead.append(press)
                    self._typed_at = time.monotonic()
            if done.is_set():
                return
