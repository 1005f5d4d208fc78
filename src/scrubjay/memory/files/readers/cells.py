"""Shows a spreadsheet's values as its program does, except that dates are written as in ISO 8601."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from typing import NamedTuple

from scrubjay.memory.files.tables import Rows, Span, sheet

# The formats that a file names only by number. Currency signs are left out: they depend on the reader's country.
BUILT_IN_FORMATS = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"}
BUILT_IN_FORMATS |= dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0") | dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00")

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^]-]*)[^]]*]|\[[a-zA-Z ]+\d*]|[_*].|(?P<code>.)'
)
_DIGITS = re.compile(r"(?P<whole>[#0?,]*[#0?])?(?:\.(?P<fraction>[#0?]+))?")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class _NumberFormat(NamedTuple):
    before: str
    digits: str  # a format spec
    optional_decimals: int
    after: str
    scale: int


@cache
def _parsed(code: str) -> _NumberFormat | None:
    """None for anything but one run of digits with text around it: fractions, conditions, exponents and so on."""
    before, digits, after, scale = "", "", "", 1
    for token in _TOKEN.finditer(code.partition(";")[0]):
        char = token["code"] or ""
        if char and char in "#0?,." and not after:
            digits += char
        elif char and char in "#0?/[@Ee":
            return None
        else:
            scale *= 100 if char == "%" else 1
            literal = token[token.lastgroup] if token.lastgroup else ""
            before, after = (before, after + literal) if digits else (before + literal, after)
    if not digits or not (found := _DIGITS.fullmatch(digits)):
        return None
    whole, fraction = found["whole"] or "", found["fraction"] or ""
    width = whole.count("0") + (len(fraction) + 1 if fraction else 0)
    spec = f"0{width or 1}{',' if ',' in whole else ''}.{len(fraction)}f"
    return _NumberFormat(before.lstrip(), spec, len(fraction) - len(fraction.rstrip("#?")), after.rstrip(), scale)


def _number(value: float, code: str) -> str:
    plain = f"{value:.15g}"  # spreadsheets show no more digits, so 0.1 + 0.2 is 0.3
    if not (style := _parsed(code)):
        return str(int(value)) if abs(value) < 2**53 and value == int(value) else plain
    decimals = int(style.digits[:-1].rpartition(".")[2])
    rounded = _ROUNDING.quantize(Decimal(plain) * style.scale, Decimal(1).scaleb(-decimals))
    digits = format(rounded.copy_abs(), style.digits)
    if optional := style.optional_decimals:
        digits = (digits[:-optional] + digits[-optional:].rstrip("0")).removesuffix(".")
    return f"{'-' if rounded < 0 else ''}{style.before}{digits}{style.after}"


def shown(value: object, number_format: str = "") -> str:
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format)
        case datetime():
            value = (value + timedelta(milliseconds=500)).replace(microsecond=0)
            return f"{value.date()} {shown(value.time())}".removesuffix(" 00:00")
        case date():
            return value.isoformat()
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def sheet_section(name: str, hidden: bool, rows: Rows, spans: Iterable[Span]) -> str:
    """Empty for a sheet with nothing in it."""
    text = sheet(rows, spans)
    return text and f"## {name}{' (hidden)' if hidden else ''}\n\n{text}\n\n"
