"""Lists to choose from with the arrow keys, drawn in place."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from prompt_toolkit import Application
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from scrubjay.cli.output import printable

T = TypeVar("T")

_ROWS = 8
_ESCAPE_WAIT = 0.05


class Row(NamedTuple):
    label: str
    detail: str = ""
    key: str = ""  # picks the row at once


def pick(title: str, options: Sequence[tuple[Row, T]], current: int = 0) -> T | None:
    """None if the user backs out. Typing narrows the list, unless its rows have keys."""
    return _Picker(title, options, current).run()


class _Picker(Generic[T]):
    def __init__(self, title: str, options: Sequence[tuple[Row, T]], current: int) -> None:
        self._title, self._options, self._index, self._query = title, options, current, ""
        self._keyed = any(row.key for row, _ in options)

    def run(self) -> T | None:
        keys = KeyBindings()
        for names, step in ((("up", "c-p", "s-tab"), -1), (("down", "c-n", "tab"), 1)):
            for name in names:
                keys.add(name)(lambda _, step=step: self._move(step))
        for name in ("escape", "c-c", "c-d"):
            keys.add(name, eager=True)(lambda event: event.app.exit())
        keys.add("enter")(self._accept)
        keys.add("c-j")(self._accept)
        keys.add("backspace")(lambda _: self._filter(self._query[:-1]))
        keys.add("<any>")(self._type)
        window = Window(FormattedTextControl(self._draw), dont_extend_height=True, always_hide_cursor=True)
        app: Application[T | None] = Application(Layout(window), key_bindings=keys, erase_when_done=True)
        app.ttimeoutlen = _ESCAPE_WAIT
        return app.run()

    def _matches(self) -> list[tuple[Row, T]]:
        words = self._query.casefold().split()
        return [o for o in self._options if all(word in f"{o[0].label} {o[0].detail}".casefold() for word in words)]

    def _move(self, step: int) -> None:
        self._index = (self._index + step) % max(len(self._matches()), 1)

    def _filter(self, query: str) -> None:
        self._query, self._index = query, 0

    def _type(self, event: KeyPressEvent) -> None:
        if self._keyed:
            for value in (value for row, value in self._options if row.key == event.data.lower()):
                event.app.exit(result=value)
        elif event.data.isprintable():
            self._filter(self._query + event.data)

    def _accept(self, event: KeyPressEvent) -> None:
        if matches := self._matches():
            event.app.exit(result=matches[self._index][1])

    def _draw(self) -> StyleAndTextTuples:
        rows = [row for row, _ in self._matches()]
        first = max(0, min(self._index - _ROWS // 2, len(rows) - _ROWS))
        width = min(max((len(row.label) for row, _ in self._options), default=0), 46)
        parts: StyleAndTextTuples = [("bold", f"  {_line(self._title)}"), ("", f"  {self._query}\n")]
        for index, row in enumerate(rows[first : first + _ROWS], first):
            label = _line(row.label)
            label = label.ljust(width) if len(label) <= width else f"{label[: width - 1]}…"
            style, mark = ("ansiblue bold", "❯") if index == self._index else ("", " ")
            parts += [
                (style, f"  {mark} {row.key + '  ' if row.key else ''}{label}"),
                ("dim", f"  {_line(row.detail)}\n"),
            ]
        count = f"{self._index + 1} of {len(rows)}" if rows else "no match"
        hint = "Esc cancels" if self._keyed else f"{count} · type to filter · Enter picks · Esc goes back"
        return [*parts, ("dim", f"  {hint}")]


def _line(text: str) -> str:
    return printable(" ".join(text.split()))
