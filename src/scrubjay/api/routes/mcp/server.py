"""Answers one MCP request with the official library. Nothing is kept, so any node can take the next one."""

import base64
import logging
import secrets
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.responses import Response
from starlette.types import Message

from scrubjay import __version__
from scrubjay.api.failures import ShapedResponse
from scrubjay.api.request import json_fields
from scrubjay.api.routes.mcp.ask import SESSION_HEADER, Answer, cancel_ask
from scrubjay.api.routes.mcp.catalog import TOOLS, Tool, instructions
from scrubjay.api.routes.mcp.target import Target
from scrubjay.api.routing import Call, convert
from scrubjay.api.web_chat.files import INLINE_BYTES
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, ModelError, ScrubjayError, Unavailable
from scrubjay.domain.messages import Attachment
from scrubjay.domain.text import parse_json, to_json
from scrubjay.store import attachments

log = logging.getLogger(__name__)
logging.getLogger("mcp.server").setLevel(logging.WARNING)  # it would log the start and end of every request

Context = ServerRequestContext[Any]


def _described(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        title=tool.title,
        read_only_hint=tool.read_only,
        destructive_hint=tool.destructive,
        idempotent_hint=tool.idempotent,
        open_world_hint=tool.open_world,
    )
    return types.Tool(
        name=tool.name, title=tool.title, description=tool.description, input_schema=tool.schema, annotations=hints
    )


async def _list_tools(target: Target, context: Context, params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_described(tool) for tool in TOOLS.values() if target.may(tool.needs)])


def _file_content(file: Attachment, data: bytes, uri: str) -> types.ContentBlock:
    if file.media_type.startswith("text/"):  # a client shows its model text, and only saves other bytes
        with suppress(UnicodeDecodeError):
            text = types.TextResourceContents(uri=uri, mime_type=file.media_type, text=data.decode())
            return types.EmbeddedResource(resource=text)
    encoded = base64.b64encode(data).decode()
    if file.media_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        return types.ImageContent(data=encoded, mime_type=file.media_type)
    return types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, mime_type=file.media_type, blob=encoded))


async def _run(target: Target, tool: Tool, params: types.CallToolRequestParams) -> list[types.ContentBlock]:
    if not target.may(tool.needs):
        raise Forbidden(
            f"This access token doesn't have {tool.needs}." if target.call.caller.token else "This key is read-only."
        )
    given = parse_json(to_json(params.arguments or {}))  # drops what the store can't hold, as for any other body
    given = {name: value for name, value in given.items() if value is not None}
    result = await tool.run(target, convert(given, tool.arguments, f"arguments for {tool.name}"))
    text, files = Answer(result) if isinstance(result, str) else result
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    room = INLINE_BYTES
    for file in files:
        if file.size <= room and (data := await attachments.load(target.call.store, file.id)) is not None:
            content.append(_file_content(file, data, f"{target.call.request.base_url}v1/attachments/{file.id}"))
            room -= file.size
    return content


async def _call_tool(target: Target, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    """A refusal is the tool's result, so that the client's model reads it and can try something else."""
    if (tool := TOOLS.get(params.name)) is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no tool named {params.name[:100]!r}.")
    try:
        return types.CallToolResult(content=await _run(target._replace(request_id=context.request_id), tool, params))
    except ScrubjayError as error:
        text = str(error)
        if target.call.caller.token and isinstance(error, ModelError | Unavailable):  # they name hosts and accounts
            log.warning("The MCP tool %s failed: %s", tool.name, error)
            text = "The request failed. The server's log has the cause."
    except Exception:
        log.exception("The MCP tool %s failed", tool.name)
        raise MCPError(types.INTERNAL_ERROR, "Internal error. The server's log has the cause.") from None
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


async def _exchange(call: Call, server: Server[Any]) -> Response:
    """The library's whole reply, as a response that a token's filter can read."""
    unread = [{"type": "http.request", "body": await call.request.body()}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await call.request.receive()

    async def send(message: Message) -> None:
        sent.append(message)

    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True, json_cancel_on_disconnect=True)
    async with manager.run():
        await manager.handle_request(call.request.scope, receive, send)
    start, *rest = sent
    headers = {name.decode(): value.decode("latin-1") for name, value in start["headers"]}
    return ShapedResponse(b"".join(message.get("body", b"") for message in rest), start["status"], headers)


async def respond(call: Call, agent: Agent) -> Response:
    target = Target(call, agent)
    server: Server[Any] = Server(
        "scrubjay",
        version=__version__,
        title="Scrubjay",
        instructions=instructions(target),
        on_list_tools=partial(_list_tools, target),
        on_call_tool=partial(_call_tool, target),
    )
    response = await _exchange(call, server)
    if response.status_code >= 300:
        return response
    # Before revision 2026-07-28 a client cancels by a request's id, which is unique only within its session.
    message = await json_fields(call.request)
    if message.get("method") == "initialize":
        response.headers[SESSION_HEADER] = secrets.token_hex(16)
    elif message.get("method") == "notifications/cancelled" and isinstance(params := message.get("params"), dict):
        await cancel_ask(target._replace(request_id=params.get("requestId")))
    return response
