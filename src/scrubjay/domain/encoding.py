"""Reads bytes as text, and edits that text without changing any other byte."""

import codecs
import re
from bisect import bisect_left
from collections import Counter
from contextlib import suppress

from scrubjay.domain.errors import Invalid
from scrubjay.domain.text import clean, shared_start

BOM = "\ufeff"
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts with UTF-16's
_META_CHARSET = re.compile(rb"(?i)<meta[^>]{0,200}?charset\s*=\s*[\"']?([\w-]+)")
# Text that declares one of these is written in its Windows superset, and browsers read it so.
_WIDER = {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "shift_jis": "cp932", "gb2312": "gbk", "euc_kr": "cp949"}
_POUNDS = re.compile(rb"(?<![\x80-\xff])\xa3\d")
_LINE_END = re.compile(r"\r\n?|\n")
_STRAY = re.compile("[\ud800-\udfff]")


def _encoding(raw: bytes, name: object, declared: str | None = None) -> str:
    if marked := next((encoding for encoding in _UNICODE if raw.startswith(BOM.encode(encoding))), None):
        return marked
    if b"\0" not in raw:
        # chardet rules UTF-8 out at the first stray byte. Other encodings seldom form its sequences by chance.
        valid = raw.decode("utf-8", "ignore")
        strays = len(raw.decode("utf-8", "replace")) - len(valid)
        if not strays or len(valid) - len(valid.encode("ascii", "ignore")) >= strays * min(strays, 4):
            return "utf-8"
        meta = _META_CHARSET.search(raw, 0, 4096)
        with suppress(LookupError, ValueError):
            codec = codecs.lookup(declared or (meta[1].decode() if meta else "")).name
            if not codec.startswith("utf") and raw.decode(codec := _WIDER.get(codec, codec)):
                return codec
        # One kind of accent tells chardet too little, and it reads £5 as Polish Ł5.
        if sum(byte > 127 for byte in set(raw)) == 1 or _POUNDS.search(raw):
            return "cp1252"
        raw = b"\n".join(line for line in raw.split(b"\n") if not line.isascii())  # it looks only at the start
    import chardet

    found = chardet.detect(raw, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, compat_names=False)
    if not found["encoding"] and b"\0" in raw:
        raise Invalid(f"{name} is not a text file: it holds binary data.")
    return found["encoding"] or "cp1252"


def _newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(raw: bytes, name: object = "It", declared: str | None = None) -> str:
    """The text, with plain newlines and U+FFFD for a stray byte. `declared` is a charset that came with it."""
    return clean(_newlines(raw.decode(_encoding(raw, name, declared), "replace").lstrip(BOM)))


class TextFile:
    """A file that is about to be edited. `text` has plain newlines, as `decode` gives."""

    def __init__(self, raw: bytes, name: object = "It") -> None:
        self._raw, self._name, self._encoding = raw, name, _encoding(raw, name)
        self._errors = "surrogatepass" if self._encoding in _UNICODE[1:] else "surrogateescape"
        try:
            self._saved = raw.decode(self._encoding, self._errors)
        except UnicodeDecodeError as error:
            raise Invalid(f"{name} is damaged: its {self._encoding} text breaks at byte {error.start}.") from None
        self.text = _STRAY.sub("\ufffd", _newlines(self._saved.lstrip(BOM)))

    def count(self, old: str) -> int:
        return self.text.count(_newlines(old)) if old else 0

    def replace(self, old: str, new: str) -> bytes:
        """The file with `new` for each `old`. What both start or end with keeps its bytes too."""
        old, new = _newlines(old), _newlines(new) if "\r" in self._saved else new
        head = shared_start(old, new)
        tail = shared_start(old[head:][::-1], new[head:][::-1])
        line_end = max(ends := Counter(_LINE_END.findall(self._saved)), key=ends.__getitem__, default="\n")
        try:
            added = new[head : len(new) - tail].replace("\n", line_end).encode(self._encoding)
        except UnicodeEncodeError as error:
            missing = error.object[error.start]
            raise Invalid(f"{self._name} is saved as {self._encoding}, which has no {missing!r}.") from None
        # The edges of each change, as places in `text`, then in `_saved`, then in the bytes.
        edges, at = [], 0
        for before in self.text.split(old)[:-1] if old else [""]:
            at += len(before) + len(old)
            edges += [at - len(old) + head, at - tail]
        marks = len(self._saved) - len(self._saved.lstrip(BOM))
        crlfs = [found.start() - marks - n for n, found in enumerate(re.finditer("\r\n", self._saved))]
        offsets, at = [0], 0
        for edge in (marks + edge + bisect_left(crlfs, edge) for edge in edges):
            offsets.append(offsets[-1] + len(self._saved[at:edge].encode(self._encoding, self._errors)))
            at = edge
        return added.join(self._raw[a:b] for a, b in zip(offsets[::2], [*offsets[1::2], None], strict=True))
