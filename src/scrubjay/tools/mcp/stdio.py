"""Runs a stdio MCP server. The library's own transport would keep a line of any length in memory."""

import asyncio
import math
import os
import re
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import INTERNAL_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from scrubjay.tools.mcp.endpoint import McpEndpoint, too_large

_GRACE_SECONDS = 2
_EDGE_BYTES = 100
# A message's own id stands before or after its result, depending on the server's SDK.
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"'
_FIRST_ID = re.compile(rb'^\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,' % _VERSION)
_LAST_ID = re.compile(rb',\s*"id"\s*:\s*(\d{1,18})\s*(?:,\s*%b\s*)?\}\s*$' % _VERSION)


class StdioServer(asyncio.SubprocessProtocol):
    def __init__(self, endpoint: McpEndpoint, max_bytes: int) -> None:
        self._endpoint, self._max_bytes = endpoint, max_bytes
        self._received, self._incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
        self._line, self._too_long = bytearray(), False
        self._gone = asyncio.Event()
        self.stderr = b""  # its end, for errors. It stays out of our log, as it is long and may hold secrets.

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-4096:]
            return
        for index, piece in enumerate(data.split(b"\n")):
            if index:
                self._end_line()
            self._line += piece
            if self._too_long or len(self._line) > self._max_bytes:
                self._too_long = True
                del self._line[_EDGE_BYTES:-_EDGE_BYTES]

    def _end_line(self) -> None:
        line, too_long = self._line, self._too_long
        self._line, self._too_long = bytearray(), False
        with suppress(ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError):  # servers also print banners
            if not too_long:
                message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                self._received.send_nowait(SessionMessage(message))
            elif found := _FIRST_ID.search(line) or _LAST_ID.search(line):
                error = ErrorData(code=INTERNAL_ERROR, message=too_large(self._max_bytes))
                self._received.send_nowait(SessionMessage(JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._received.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone.set()

    async def _stop(self, process: asyncio.SubprocessTransport) -> None:
        for harder in (signal.SIGTERM, signal.SIGKILL, None):
            with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                await self._gone.wait()
                break
            if harder:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.get_pid(), harder)
        process.close()

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        endpoint = self._endpoint
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

        async def write(stdin: Any) -> None:
            async for each in to_send:
                if not stdin.is_closing():
                    stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        with self._received, self._incoming, outgoing, to_send:
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                endpoint.command,
                *endpoint.args,
                env=get_default_environment() | dict(endpoint.proxies) | dict(endpoint.env),
                cwd=endpoint.cwd or None,
                start_new_session=True,
            )
            stdin: Any = process.get_pipe_transport(0)
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(write, stdin)
                    yield self._incoming, outgoing
                    group.cancel_scope.cancel()
            finally:
                stdin.close()
                await self._stop(process)
