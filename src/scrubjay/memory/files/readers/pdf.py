"""Reads the text of a PDF, and where on the page each part of it stands."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise, starmap
from statistics import median, mode
from typing import Any

import pypdfium2
from pypdfium2 import raw as pdfium

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.memory.files.readers.pdf_tables import Box, PageWriter
from scrubjay.memory.files.tables import is_number

# What fonts draw in place of what was typed: radicals for Han characters, ligatures, and Arabic letters' joined forms.
_GLYPHS = re.compile("[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]+")
_LINE = re.compile("[^\r\n\x02]+\x02?")  # PDFium writes U+0002 for a hyphen that ends a line
_WORD = re.compile(r"\S+")
_BULLET = re.compile("[-*–•●○◦▪■·\ue000-\uf8ff]")
_CELL_GAP = 0.6  # in line heights. A space is about 0.25


class _Characters:
    """A page's text. Its boxes are those on the page when turned so that most of the text is level."""

    def __init__(self, page: Any) -> None:
        self._page = page.get_textpage()
        count = self._page.count_chars()
        codes = (pdfium.FPDFText_GetUnicode(self._page.raw, at) for at in range(count))
        self.text = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
        self._turns = mode([self._quarter_turns(at) for at in range(0, count, count // 25 + 1)] or [0])

    def _quarter_turns(self, at: int) -> int:
        return int(round(-pdfium.FPDFText_GetCharAngle(self._page.raw, at) / (math.pi / 2)) % 4)

    def _box(self, at: int) -> Box:
        left, bottom, right, top = self._page.get_charbox(at, loose=True)
        for _ in range(self._turns):
            left, bottom, right, top = bottom, -right, top, -left
        return Box("", left, right, -top, -bottom)

    def _span(self, start: int, end: int) -> Box:
        box = self._box(start).joined(self._box(end - 1))
        return box._replace(text=self.text[start:end].replace("\x02", "-"))

    def _is_apart(self, at: int) -> bool:
        """Whether a character is in another cell than the one before it."""
        before, after = self._box(at - 1), self._box(at)
        is_level = self.text[at].isascii() and self._quarter_turns(at) == self._turns
        return before.gap_to(after) > after.height or (is_level and _is_below(before, after))

    def words(self, start: int, end: int) -> Iterator[Box]:
        """PDFium may run two cells into one word, which then looks too wide or too tall."""
        for word in _WORD.finditer(self.text, start, end):
            box, height = self._span(*word.span()), self._box(word.start()).height
            if box.right - box.left < _CELL_GAP * height * len(box.text) and box.height < 1.5 * height:
                yield box
            else:
                cuts = filter(self._is_apart, range(word.start() + 1, word.end()))
                yield from starmap(self._span, pairwise([word.start(), *cuts, word.end()]))


def _is_below(before: Box, after: Box) -> bool:
    return after.top > before.bottom - before.height / 4


def _cells(words: list[Box]) -> list[Box]:
    """A line's words, joined except at gaps that are too wide for a space."""
    gaps = [before.gap_to(after) for before, after in pairwise(words)]
    # A justified line has wide spaces, but all of one width.
    usual = median(gaps) if len(gaps) > 2 and not any(is_number(word.text) for word in words) else 0
    is_even = usual < 2 * words[0].height and 2 * sum(abs(gap - usual) < 0.02 * usual for gap in gaps) > len(gaps) + 1
    cells = words[:1]
    for gap, word in zip(gaps, words[1:], strict=True):
        widest = max(_CELL_GAP * word.height, 1.2 * usual if is_even else 0)
        widest *= 2 if cells[-1].text.endswith((".", ",")) and word.text[0].isalpha() else 1
        is_space = gap <= widest or (len(cells) == 1 and _BULLET.fullmatch(cells[0].text))
        cells.append(cells.pop().joined(word) if is_space else word)
    return cells


def _lines(page: Any) -> list[list[Box]]:
    """In the order in which they are drawn."""
    characters = _Characters(page)
    lines: list[list[Box]] = []
    for line in _LINE.finditer(characters.text):
        for index, word in enumerate(characters.words(*line.span())):
            if not index or _is_below(lines[-1][-1], word) or _is_below(word, lines[-1][-1]):
                lines.append([])
            lines[-1].append(word)
    return [_cells(words) for words in lines]


def read(raw: bytes, max_chars: int) -> str:
    try:
        document = pypdfium2.PdfDocument(raw)  # opens one whose password only restricts printing
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise Invalid("The PDF is encrypted. Remove its password and send it again.") from None
        raise
    pages, size, writer = [], 0, PageWriter()
    for number, page in enumerate(document, 1):
        if text := writer.write(_lines(page)):
            pages.append(f"[page {number}]\n" + _GLYPHS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text))
        page.close()
        if (size := size + len(text)) > max_chars:
            raise TooLarge(f"The PDF is too large: its text is over {max_chars:,} characters. Split it.")
    if not pages:
        raise Invalid("The PDF has no text: its pages are scanned or blank. Run OCR on it and send it again.")
    return "\n\n".join(pages).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
