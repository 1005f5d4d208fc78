"""Reads the text of a document in a child process, whether it was uploaded or sent in a chat."""

from scrubjay.domain.errors import Invalid
from scrubjay.memory.files.child_process import run_child

READ_SECONDS = 120


async def read_document(
    raw: bytes,
    name: str,
    media_type: str | None,
    *,
    max_mb: int,
    charset: str | None = None,
    seconds: int = READ_SECONDS,
) -> str:
    """The file's text. Raises Invalid, whose message can be shown to the person who sent the file.

    The name and the media type are hints, and may be missing or wrong. `max_mb` limits both the file and its text.
    """
    if len(raw) > max_mb << 20:
        raise Invalid(f"The file is too large: the limit is {max_mb} MB.")
    try:
        arguments = [max_mb << 20, raw, name, media_type, charset]
        text: str = await run_child("scrubjay.memory.files.formats", arguments, seconds)
    except TimeoutError:
        raise Invalid(f"Reading the file took over {seconds} seconds. Split it.") from None
    return text
