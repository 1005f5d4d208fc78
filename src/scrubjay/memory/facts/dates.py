"""Writes "tomorrow" and "last month" as dates, so that a fact stays true when it is read later.

Facts are written in English. The server does the sum, because small models get it wrong.
"""

import re
from datetime import date, timedelta

from scrubjay.memory.search.english import MONTHS, WEEKDAYS

_NUMBERS = ("a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_DAYS = {"the day before yesterday": -2, "yesterday": -1, "last night": -1, "tomorrow": 1, "the day after tomorrow": 2}
_DAYS |= {"today": 0, "tonight": 0}
_STEPS = {"last": -1, "this": 0, "next": 1}
_COUNT = rf"\d{{1,3}}|one|{'|'.join(_NUMBERS)}"
_UNIT = "day|week|month|year"
_RELATIVE = re.compile(
    rf"\b(?P<lead>(?:on|since|from|until|by|before|after|for|of|to) )?(?:(?P<day>{'|'.join(_DAYS)})"
    rf"|(?<!\bthe )(?<!\btheir )(?P<which>last|this|next) (?P<named>{'|'.join(WEEKDAYS)}|week|month|year)"
    rf"|(?P<back>{_COUNT}) (?P<back_unit>{_UNIT})s? ago)(?![\w'’])",
    re.IGNORECASE,
)
_IN_A_WHILE = re.compile(rf"\bin (?P<count>{_COUNT}) (?P<unit>{_UNIT})s?\b", re.IGNORECASE)


def _number(word: str) -> int:
    return int(word) if word.isdigit() else 1 if word == "one" else _NUMBERS.index(word) + 1


def _named(unit: str, count: int, today: date) -> tuple[str, str]:
    """The preposition and the name of the day, week, month or year that is `count` from today's."""
    if unit in ("day", "week"):
        day = today + timedelta(count * (7 if unit == "week" else 1))
        name = f"{day.day} {MONTHS[day.month - 1].title()} {day.year}"
        return ("on", f"{WEEKDAYS[day.weekday()].title()} {name}") if unit == "day" else ("around", name)
    year, month = divmod(today.year * 12 + today.month - 1 + count * (12 if unit == "year" else 1), 12)
    first = date(year, month + 1, 1)
    return "in", f"{MONTHS[month].title()} {first.year}" if unit == "month" else str(first.year)


def _resolve(found: re.Match[str], today: date) -> str:
    parts = {name: value.lower() for name, value in found.groupdict("").items()}
    if parts["day"]:
        unit, count = "day", _DAYS[parts["day"]]
    elif parts["back"]:
        unit, count = parts["back_unit"], -_number(parts["back"])
    elif parts["named"] in WEEKDAYS:
        ahead = (WEEKDAYS.index(parts["named"]) - today.weekday()) % 7
        unit, count = "day", {"last": ahead - 7, "this": ahead, "next": ahead or 7}[parts["which"]]
    else:
        unit, count = parts["named"], _STEPS[parts["which"]]
    preposition, name = _named(unit, count, today)
    return f"{found['lead'] or f'{preposition} '}{name}"


def _ahead(found: re.Match[str], today: date) -> str:
    return " ".join(_named(found["unit"].lower(), _number(found["count"].lower()), today))


def with_dates(text: str, today: date, *, planned: bool = False) -> str:
    """Words such as "in three weeks" are a date only in something `planned`. Elsewhere they say how long it took."""
    try:
        if planned:
            text = _IN_A_WHILE.sub(lambda found: _ahead(found, today), text)
        return _RELATIVE.sub(lambda found: _resolve(found, today), text)
    except (OverflowError, ValueError):  # past an end of the calendar
        return text
