"""A real MCP server. It speaks stdio; given a port, it serves /mcp and /sse and prints the port."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@server.tool(name="who.am/i")
def who() -> str:
    return f"{os.getpid()} {os.environ.get('WORD')} {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def header(name: str, ctx: Context) -> str:
    return ctx.request_context.request.headers.get(name, "absent")


@server.tool()
def picture() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def repeat(times: int) -> str:
    return "x" * times


@server.tool()
async def hang() -> None:
    await asyncio.sleep(1000)


@server.tool()
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(server.run())
    app = server.streamable_http_app()
    app.router.routes += server.sse_app().routes
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
