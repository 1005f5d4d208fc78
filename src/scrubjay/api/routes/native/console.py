"""The web console's files. They hold no data, so they need no key."""

import asyncio
from typing import Annotated
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response

from scrubjay.api.responses import Content
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound

router = Router()

_IMMUTABLE = "public, max-age=31536000, immutable"


async def _reply(call: Call, name: str, edition: str | None) -> Response:
    from scrubjay.api.console_files import load

    site = await asyncio.to_thread(load)
    if (file := site.files.get(name)) is None:
        raise NotFound(f"The console has no file {name!r}.")
    return file.reply(call.request.headers, _IMMUTABLE if edition == site.edition else "no-cache", site.policy)


@router.get("/", public=True)
async def open_console(call: Call) -> Annotated[Response, Content("text/html", str)]:
    """The web console."""
    return await _reply(call, "index.html", None)


@router.get("/console/login/{name:path}", public=True)
async def return_from_login(call: Call, name: str) -> Annotated[Response, Content(status=303)]:
    """Where an MCP server's login page sends the browser. The console, which has the key, finishes the login."""
    arrived = quote(f"console/login/{quote(name)}?{call.request.url.query}", safe="")
    root = "../" * (call.request.scope["raw_path"].count(b"/") - 1)  # relative, as a proxy may have added a prefix
    return RedirectResponse(f"{root}#/tools/servers?arrived={arrived}", 303, {"cache-control": "no-store"})


@router.get("/console/{edition}/{name:path}", public=True)
async def console_file(
    call: Call, edition: str, name: str
) -> Annotated[Response, Content("application/octet-stream"), Content("*/*")]:
    """`edition` is a digest of all the files, so a browser may cache each for ever."""
    return await _reply(call, name, edition)
