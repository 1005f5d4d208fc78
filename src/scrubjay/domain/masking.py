"""Replaces known secret values in text, as they are and as URLs, JSON, HTML, Base64 and Python's `repr` spell them."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASKED = "[secret]"

_SHORTEST = 4  # fewer characters stand in any text
_SHORT = 8
_LONG = 16
_PLACEHOLDERS = {"true", "false", "none", "null", "empty", "dummy", "test", "unused", "ollama", "lm-studio"}
_SECRET_NAME = re.compile(
    r"(key|token|password|passwd|passphrase|authorization|cookie|(?<![a-z])(pass|pin|auth|pat|dsn|sig))(_?\d+)?$|secret",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_FIELD = re.compile(r'[?&;]([\w-]{1,64})=([^&;#\s]+)|"([\w-]{1,64})": ?"((?:[^"\\]|\\.)+)"')
_AFTER_HOST = re.compile(r"^(https?://)(?:[^/?#]*@)?([^/?#]+)(.*)", re.IGNORECASE | re.DOTALL)
_SCHEME = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)
_WORD_START = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
_CUT = "\n[truncated: "  # the sandbox's note at its output limit, which may fall inside a secret

Named = tuple[str, str]  # a name and its value


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_among(settings: Iterable[Named]) -> Iterator[Named]:
    """Of values that need not be secret, those whose names say that they are, and the credentials inside the rest."""
    for name, value in settings:
        yield from [(name, value)] if is_secret_name(name) else _credentials_in(value)


def without_settings(values: Iterable[Named], min_length: int = _SHORT) -> Iterator[Named]:
    """Those that are named as secrets or look like keys. A time zone or a firm's name may stand in any text."""
    for name, value in values:
        mixed = len(value) >= min_length and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\S+", value)
        is_key = mixed and ("://" not in value or re.search(r"\w{16}", value))
        yield from [(name, value)] if is_key else secrets_among([(name, value)])


def _credentials_in(value: str) -> Iterator[Named]:
    """A URL's password, a header's token, and the fields of a query or of JSON that are named as secrets."""
    for password in _URL_PASSWORD.findall(value):
        yield from (("password", password), ("password", unquote(password)))
    if token := _SCHEME.fullmatch(value):
        yield "token", token[1]
    for parameter, encoded, field, text in _FIELD.findall(value):
        if is_secret_name(name := parameter or field):
            yield from ((name, encoded or text), (name, unquote(encoded) or text.replace("\\n", "\n")))
            yield from _credentials_in(text)


def _parts(name: str, value: str) -> Iterator[Named]:
    """A program may print just the password of a URL, or some lines of a private key."""
    for part_name, part in [(name, value), *_credentials_in(value)]:
        yield part_name, part.strip()
        yield from ((part_name, line) for line in map(str.strip, part.splitlines()) if len(line) >= _LONG)


def _is_worth_masking(name: str, value: str) -> bool:
    """Secrets also hold settings, such as `DEBUG=true` and `PORT=8080`."""
    if len(value) < _SHORTEST or value.lower() in _PLACEHOLDERS:
        return False
    mixed = re.search(r"\d", value) and re.search(r"[^\W\d_]", value)
    return len(value) >= _SHORT or bool(mixed) or is_secret_name(name)


def _could_be_inside_a_word(value: str) -> bool:
    return len(value) < _SHORT or (len(value) < _LONG and (value.isalpha() or value.isdigit()))


def _quoted(text: str) -> set[str]:
    in_json = {json.dumps(text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True)}
    # With a double quote beside it, `repr` escapes the single ones.
    in_python = {repr(text)[1:-1], repr(text + '"')[1:-2], repr(text.encode(errors="replace"))[2:-1]}
    return {text, *in_json, *in_python, *(each.replace("/", "\\/") for each in in_json)}


def _spellings(value: str) -> set[str]:
    raw = value.encode(errors="replace")
    in_urls = {quote_plus(raw), *(quote(raw, safe) for safe in ("", "/", "!'()*", "!#$%&'()*+,/:;=?@[]"))}
    in_urls |= {re.sub("%..", lambda escape: escape[0].lower(), each) for each in in_urls}
    # Twice, as an error often quotes a JSON body.
    return {html.escape(value), *in_urls, *(twice for once in _quoted(value) for twice in _quoted(once))}


def _in_base64(value: str) -> Iterator[str]:
    """At each of the three alignments, the characters that depend on this value alone."""
    raw = value.encode(errors="replace")
    for shift in range(3) if len(raw) >= _SHORT else ():
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + raw).decode()[(shift * 4 + 2) // 3 : (shift + len(raw)) * 4 // 3]


@lru_cache(256)
def _patterns(secrets: tuple[Named, ...]) -> dict[str, bool]:
    """Each spelling, and whether it counts only as a whole word."""
    patterns: dict[str, bool] = {}
    for name, value in {part for secret in secrets for part in _parts(*secret)}:
        if _is_worth_masking(name, value):
            patterns |= dict.fromkeys(_spellings(value), _could_be_inside_a_word(value))
            patterns |= dict.fromkeys(_in_base64(value), False)
    return patterns


class SecretMask:
    """Call it with a text. Making one costs next to nothing until then."""

    def __init__(self, secrets: Iterable[Named] = (), base: "SecretMask | None" = None) -> None:
        """It also masks whatever `base` does."""
        self.secrets: tuple[Named, ...] = (*secrets, *(base.secrets if base else ()))

    def __call__(self, text: str, marker: str = MASKED) -> str:
        if _CUT not in text and not any(map(text.__contains__, _patterns(self.secrets))):
            return text
        kept, end = [], 0
        # All are found first and overlaps joined, so that masking one secret can't leave the rest of another.
        for start, stop in sorted(self._spans(text)):
            if start >= end:
                kept.append(text[end:start])
            end = max(end, stop)
        return marker.join([*kept, text[end:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        cuts = [found.start() for found in re.finditer(re.escape(_CUT), text)][-3:]  # stdout, stderr and the result
        for spelling, whole_word in _patterns(self.secrets).items():
            if spelling in text:
                pattern = rf"{_WORD_START}{re.escape(spelling)}(?![^\W_])" if whole_word else re.escape(spelling)
                yield from (found.span() for found in re.finditer(pattern, text))
            for cut in cuts:
                start = text.find(spelling[:_SHORTEST], max(0, cut - len(spelling)), cut)
                while start >= 0 and not spelling.startswith(text[start:cut].rstrip("\ufffd")):
                    start = text.find(spelling[:_SHORTEST], start + 1, cut)
                if start >= 0:
                    yield start, cut


NO_SECRETS = SecretMask()


def without_path(address: str, marker: str = MASKED) -> str:
    """Only a URL's scheme and host, since a webhook's path is often its password. Any other text stays as it is."""
    return _AFTER_HOST.sub(lambda url: url[1] + url[2] + (f"/{marker}" if url[3].strip("/") else url[3]), address)
