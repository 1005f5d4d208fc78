"""OpenAI's API for turning speech into text."""

import io

from scrubjay.domain.errors import ModelError
from scrubjay.models.providers import Endpoint
from scrubjay.models.transport import Transport

_SECONDS = 120


async def transcribe(
    transport: Transport, endpoint: Endpoint, key: str | None, name: str, audio: bytes, file_name: str, media_type: str
) -> tuple[str, object]:
    """The text, and the `usage` of the reply."""
    import aiohttp

    form = aiohttp.FormData({"model": name})
    form.add_field("file", io.BytesIO(audio), filename=file_name, content_type=media_type)
    match await transport.request(endpoint, key, f"{endpoint.base_url}/audio/transcriptions", form, deadline=_SECONDS):
        case {"text": str(text), **rest}:
            return text, rest.get("usage")
    raise ModelError("unknown", f"{endpoint.name}/{name} returned no text")
