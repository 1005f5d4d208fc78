"""The binary frames in which Amazon Bedrock streams a reply."""

import base64
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from scrubjay.models.failures import reported_error

_PRELUDE = struct.Struct("!III")  # the frame's length, that of its headers, and a checksum of the two
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by a header's type; the others state their size
_STATUS = {"validationException": 400, "modelTimeoutException": 408, "throttlingException": 429}


def _headers(raw: bytes) -> dict[bytes, bytes]:
    headers = {}
    while raw:
        name, kind, raw = raw[1 : 1 + raw[0]], raw[1 + raw[0]], raw[2 + raw[0] :]
        if (size := _FIXED_SIZES.get(kind)) is None:
            size, raw = int.from_bytes(raw[:2]), raw[2:]
        headers[name], raw = raw[:size], raw[size:]
    return headers


def _event(headers: dict[bytes, bytes], payload: bytes) -> Any:
    if headers.get(b":message-type") != b"event":
        name = (headers.get(b":exception-type") or headers[b":error-code"]).decode()
        body = msgspec.json.decode(payload) if payload else headers.get(b":error-message", b"").decode()
        raise reported_error(body or name, _STATUS.get(name, 500))
    name, body = headers[b":event-type"].decode(), msgspec.json.decode(payload)
    # A chunk wraps an event of the model's own protocol.
    return msgspec.json.decode(base64.b64decode(body["bytes"])) if name == "chunk" else {name: body}


class AwsEventParser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Any]:
        """The events that this chunk completes. Raises ModelError for an error frame, ValueError for a damaged one."""
        self._buffer += chunk
        while len(self._buffer) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(self._buffer)
            if zlib.crc32(self._buffer[:8]) != checksum or length < headers_length + 16:
                raise ValueError("damaged frame")
            if len(self._buffer) < length:
                return
            frame = bytes(self._buffer[:length])
            del self._buffer[:length]
            if zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
                raise ValueError("damaged frame")
            payload_at = _PRELUDE.size + headers_length
            yield _event(_headers(frame[_PRELUDE.size : payload_at]), frame[payload_at:-4])
