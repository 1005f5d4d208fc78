"""Finds the encoding of a text file."""

import codecs
import re
from contextlib import suppress

from scrubjay.domain.errors import Invalid

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Each Latin code page, with the alphabets that it serves. The first is the most common, and wins a tie.
_LATIN = {
    "cp1252": "àâæçéèêëîïôœùûü äöüß áéíñóúü àáâãçéêíóôõú àèéìòù æøåé åäöé áðéíóúýþæö éèëïóöü àçéèíïòóúü äöõüšž",
    "cp1250": "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű čćđšž ăâîşţ",
    "cp1254": "çğıöşüâî",
    "cp1257": "ąčęėįšųūž āčēģīķļņšūž",
}
_OTHER = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950", "koi8_r"]
# Files that declare one of these are written in its Windows superset, and browsers read them so.
_WIDER = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
}
_SAMPLE = 200_000
_CONTROLS = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SYMBOL_IN_WORD = re.compile(r"[a-z][£¥¹³¼¾¿¯]|[¹³¿¥£][a-z]")


def _utf16_without_mark(raw: bytes) -> str | None:
    """Spaces, digits and line ends, if nothing else, put a NUL at every other place."""
    even, odd = raw[:_SAMPLE:2].count(0), raw[1:_SAMPLE:2].count(0)
    if len(raw) % 2 or max(even, odd) * 40 < min(len(raw), _SAMPLE) or min(even, odd) * 4 > max(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _misfit(sample: bytes, page: str) -> int:
    """How many characters, read in that code page, are out of place in the alphabet that fits best."""
    text = sample.decode(page, "replace").replace("İ", "i")
    letters = [char for char in text.lower() if char.isalpha() and not char.isascii() and char not in "ºªµ"]
    strays = min(sum(char not in alphabet for char in letters) for alphabet in _LATIN[page].split())
    return strays + 5 * text.count("\ufffd") + len(_SYMBOL_IN_WORD.findall(text))


def _code_page(raw: bytes) -> str:
    sample = b"\n".join([line for line in raw.split(b"\n") if not line.isascii()])[:_SAMPLE]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    # In Latin text a letter past ASCII stands among plain ones. In other scripts they come in runs.
    if sum(len(run) for run in runs if len(run) > 2) * 4 > sum(map(len, runs)):
        from charset_normalizer import from_bytes

        if best := from_bytes(
            sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE else sample, cp_isolation=_OTHER
        ).best():
            return str(best.encoding)
    # A general detector is too quick to take a few Western names for a rarer language.
    return min(_LATIN, key=lambda page: _misfit(sample, page) * (1 if page == "cp1252" else 2) + (page != "cp1252"))


def _decoded(raw: bytes, declared: str | None) -> str:
    if marked := next((encoding for mark, encoding in _MARKS if raw.startswith(mark)), None):
        try:
            return raw.decode(marked)
        except UnicodeDecodeError as error:
            raise Invalid(
                f"The file is damaged: it starts as {marked} text but breaks at byte {error.start}."
            ) from None
    with suppress(ValueError, LookupError):
        declared = declared and _WIDER.get(codecs.lookup(declared).name, declared)
    for encoding in filter(None, (_utf16_without_mark(raw), "utf-8", declared)):
        with suppress(ValueError, LookupError):
            return raw.decode(encoding)
    mostly = raw.decode("utf-8", "replace")
    broken = mostly.count("\ufffd")
    if len(mostly) - len(mostly.encode("ascii", "ignore")) > 4 * broken:  # UTF-8 with a few bad bytes
        return mostly
    return raw.decode(_code_page(raw), "replace")


def decode(raw: bytes, declared: str | None = None) -> str:
    """The text, with plain newlines. `declared` is an encoding that came with the file, and may be wrong."""
    text = _decoded(raw, declared).removesuffix("\x1a")
    if len(_CONTROLS.findall(text, 0, _SAMPLE)) > 2 + min(len(text), _SAMPLE) // 100:
        raise Invalid("The file holds binary data, not text. Upload text, Markdown, code, JSON, CSV, HTML or PDF.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
