"""Finds the period that a query names, such as "last Tuesday" or "in March". It reads English, and dates in digits."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scrubjay.memory.search.english import MONTHS, WEEKDAYS

Days = tuple[date, date]  # the first and the last

_DAY = timedelta(1)
_COUNTS = dict(zip("one two three four five six seven eight nine ten eleven twelve".split(), range(1, 13), strict=True))  # noqa: SIM905
_COUNTS |= {"a": 1, "a couple of": 2, "couple of": 2, "a few": 3, "few": 3}
_LENGTHS = {"day": 1, "week": 7, "month": 30, "year": 365}
_SHORT_MONTHS = [month[:3] for month in MONTHS]

_MONTH = f"(?P<month>{'|'.join([*MONTHS, *_SHORT_MONTHS, 'sept'])})"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_AMOUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month|year)s?"
_LEADS_UP_TO = re.compile(r"\b(?:next|coming|every|before|until|till|by) (?:the )?$")
_STARTS_FROM = re.compile(r"\b(?:since|after) (?:the )?$")


class Period(NamedTuple):
    start: datetime
    end: datetime  # included
    words: str  # those of the query that name it

    @property
    def told_by(self) -> datetime:
        """People often tell of a day on one of the next two."""
        return self.end + 2 * _DAY


def _month(year: int, month: int) -> Days:
    first = date(year + (month - 1) // 12, (month - 1) % 12 + 1, 1)
    return first, (first + 31 * _DAY).replace(day=1) - _DAY


def _back(unit: str, count: int, today: date) -> Days:
    """The calendar's day, week, month or year that many before this one. A week starts on Monday."""
    if unit == "day":
        return today - count * _DAY, today - count * _DAY
    if unit == "week":
        monday = today - (today.weekday() + 7 * count) * _DAY
        return monday, monday + 6 * _DAY
    if unit == "month":
        return _month(today.year, today.month - count)
    return date(today.year - count, 1, 1), date(today.year - count, 12, 31)


def _count(found: re.Match[str]) -> int:
    return _COUNTS.get(found["count"]) or int(found["count"])


def _ago(found: re.Match[str], today: date) -> Days:
    count, slack = _count(found), int("few" in found["count"] or "couple" in found["count"])
    return _back(found["unit"], count + 2 * slack, today)[0], _back(found["unit"], count - slack, today)[1]


def _dated(found: re.Match[str], today: date) -> Days:
    """With no year, the latest such day or month that has begun."""
    parts = found.groupdict()
    month = int(parts["month"]) if parts["month"].isdigit() else _SHORT_MONTHS.index(parts["month"][:3]) + 1
    day = int(parts.get("day") or 1)
    earlier = (month, day) > (today.month, today.day) or (parts.get("which") == "last" and month == today.month)
    first = date(int(parts.get("year") or today.year - (earlier or bool(parts.get("last_year")))), month, day)
    return (first, first) if parts.get("day") else _month(first.year, month)


def _weekday(found: re.Match[str], today: date) -> Days:
    back = (today.weekday() - WEEKDAYS.index(found["weekday"])) % 7
    return _back("day", back or (7 if found["which"] == "last" else 0), today)


def _weekend(found: re.Match[str], today: date) -> Days:
    sunday = _back("week", int(found["which"] == "last" or today.weekday() < 5), today)[1]
    return sunday - _DAY, sunday


# Where two match the same words, the earlier rule wins.
_RULES: dict[str, Callable[[re.Match[str], date], Days]] = {
    rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?": _dated,
    rf"{_DAY_OF_MONTH}\.(?P<month>\d\d?)\.{_YEAR}": _dated,
    rf"{_MONTH}\.? {_DAY_OF_MONTH}(?:,? {_YEAR})?": _dated,
    rf"{_DAY_OF_MONTH} (?:of )?{_MONTH}(?:,? {_YEAR})?": _dated,
    rf"{_MONTH},? (?:of )?(?:{_YEAR}|(?P<last_year>last year))": _dated,
    rf"(?P<which>in|during|last|this|since|from|of|early|mid|late)[ -]{_MONTH}": _dated,
    rf"(?:in|during|since) {_YEAR}": lambda found, today: _back("year", today.year - int(found["year"]), today),
    rf"{_AMOUNT} ago": _ago,
    rf"(?:last|past) {_AMOUNT}": lambda found, today: (today - _count(found) * _LENGTHS[found["unit"]] * _DAY, today),
    r"(?:past|the last) (?P<unit>week|month|year)(?! of)": lambda found, today: (
        today - _LENGTHS[found["unit"]] * _DAY,
        today,
    ),
    r"(?P<which>last|this|the) weekend": _weekend,
    r"(?P<which>last|this) (?P<unit>week|month|year)(?! of)": lambda found, today: _back(
        found["unit"], int(found["which"] == "last"), today
    ),
    rf"(?P<which>last|this|on|since|from) (?P<weekday>{'|'.join(WEEKDAYS)})": _weekday,
    r"day before yesterday": lambda _, today: _back("day", 2, today),
    r"yesterday|last night": lambda _, today: _back("day", 1, today),
    r"today|tonight|this (?:morning|afternoon|evening)": lambda _, today: _back("day", 0, today),
}


def period_in(text: str, timezone: str, now: datetime) -> Period | None:
    """Several dates give the period from the first to the last. What is still to come gives none."""
    zone = ZoneInfo(timezone)
    today, text = now.astimezone(zone).date(), " ".join(text.lower().split())
    days: list[date] = []
    phrases = []
    for pattern, rule in _RULES.items():
        for found in re.finditer(rf"\b(?:{pattern})\b", text):
            before = text[max(found.start() - 12, 0) : found.start()]
            text = f"{text[: found.start()]}{'~' * len(found[0])}{text[found.end() :]}"
            with suppress(ValueError, OverflowError):  # there is no such date
                first, last = rule(found, today)
                if first <= today and not _LEADS_UP_TO.search(before):
                    days += [first, today if _STARTS_FROM.search(before) or found[0].startswith("since") else last]
                    phrases.append(found[0])
    if not days:
        return None
    start, end = datetime.combine(min(days), time.min, zone), datetime.combine(max(days), time.max, zone)
    return Period(start, end, " ".join(phrases))
