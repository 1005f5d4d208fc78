"""OpenAI's embeddings API, which the other providers have too."""

import base64
from array import array
from collections.abc import Sequence
from typing import Any

from scrubjay.domain.errors import ModelError
from scrubjay.models.providers import Endpoint
from scrubjay.models.transport import Transport


def _vector(value: Any) -> list[float]:
    return array("f", base64.b64decode(value) if isinstance(value, str) else value).tolist()


async def embed(
    transport: Transport, endpoint: Endpoint, key: str | None, name: str, texts: Sequence[str]
) -> tuple[list[list[float]], object]:
    """One vector for each text, and the `usage` of the reply."""
    body = {"model": name, "input": [text or " " for text in texts]}  # OpenAI refuses an empty string
    reply = await transport.request(endpoint, key, f"{endpoint.base_url}/embeddings", body)
    try:
        vectors = [_vector(row["embedding"]) for row in sorted(reply["data"], key=lambda row: row.get("index", 0))]
    except (LookupError, TypeError, ValueError, AttributeError):
        vectors = []
    if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
        raise ModelError("unknown", f"{endpoint.name}/{name} did not return one vector for each text")
    return vectors, reply.get("usage")
