"""Reads an email or a mailbox, with the text of its attachments."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from email.message import EmailMessage
from typing import cast

from scrubjay.domain.errors import Invalid, TooLarge, WrongMediaType

# Takes the bytes, name, media type, charset and depth of a part.
ReadPart = Callable[[bytes, str, str, str | None, int], str]

_MAX_DEPTH = 10
_MAX_ATTACHMENTS = 100
_TOO_DEEP = f"The email holds other emails over {_MAX_DEPTH} levels deep."
_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_MAILBOX_SEPARATOR = re.compile(rb"^From \S+ +\w{3} \w{3} .*\d{4}.*\n", re.MULTILINE)


def _leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    """What a mail program shows: of alternatives, only the richest."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    children = cast(list[EmailMessage], list(part.iter_parts()))
    if part.get_content_subtype() == "alternative":
        bodies = [each for each in children if each.is_multipart() or each.get_content_subtype() in ("plain", "html")]
        children = [each for each in bodies if each.is_multipart() or str(each.get_payload()).strip()][-1:]
    for child in children:
        yield from _leaves(child)


def _is_encrypted(message: EmailMessage) -> bool:
    kind = message.get_content_subtype()
    return kind == "encrypted" or (kind.endswith("pkcs7-mime") and message.get_param("smime-type") != "signed-data")


def _sections(message: EmailMessage, read_part: ReadPart, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        raise TooLarge(_TOO_DEEP)
    if _is_encrypted(message):
        raise Invalid("The email is encrypted. Save a decrypted copy and send that.")
    if len(parts := list(_leaves(message))) > _MAX_ATTACHMENTS + 1:
        raise TooLarge(f"The email has over {_MAX_ATTACHMENTS} attachments.")
    yield "\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name])
    for part in parts:
        name, media_type = " ".join((part.get_filename() or "").split()), part.get_content_type()
        is_body = not name and not part.is_attachment() and part.get_content_maintype() in ("text", "multipart")
        if not is_body:
            yield f"## Attachment: {name or media_type}"
        try:
            if part.is_multipart():  # a forwarded message, or a report of a failed delivery
                for inner in cast(list[EmailMessage], part.get_payload()):
                    yield from _sections(inner, read_part, depth + 1)
            elif part.get_content_maintype() not in ("image", "audio", "video"):
                raw = cast(bytes, part.get_payload(decode=True))
                yield read_part(raw, name, media_type, part.get_content_charset(), depth + 1).strip()
        except (Invalid, WrongMediaType) as error:
            yield "" if is_body else f"[Not read. {error}]"


def read(raw: bytes, read_part: ReadPart, depth: int, max_chars: int) -> str:
    raw, sections, size = raw.removeprefix(b"\xef\xbb\xbf"), [], 0
    try:
        for source in filter(None, _MAILBOX_SEPARATOR.split(raw) if raw.startswith(b"From ") else [raw]):
            for section in _sections(email.message_from_bytes(source, policy=email.policy.default), read_part, depth):
                sections.append(section)
                if (size := size + len(section)) > max_chars:
                    raise TooLarge(f"The email is too large: its text is over {max_chars:,} characters.")
    except RecursionError:
        raise TooLarge(_TOO_DEEP) from None
    return "\n\n".join(filter(None, sections))
