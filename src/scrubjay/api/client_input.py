"""Checks that every chat protocol makes on what a client sends."""

from collections.abc import Iterable

from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Image
from scrubjay.domain.urls import is_image_url
from scrubjay.letta.send import MAX_INSTRUCTIONS


def client_instructions(texts: Iterable[str | None]) -> str:
    """A request's system messages as one prompt."""
    if len(joined := "\n\n".join(filter(None, texts))) > MAX_INSTRUCTIONS:
        raise Invalid(f"The system prompt may have at most {MAX_INSTRUCTIONS:,} characters.")
    return joined


def image_at(url: str, detail: str | None = None) -> Image:
    if not is_image_url(url):
        raise Malformed("An image needs an http(s) `url`, or base64 data in a `data:image/` one.")
    return Image(url, detail)
