"""The tool `fetch_webpage`."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

from msgspec import Struct

from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid
from scrubjay.domain.text import clean
from scrubjay.models.public_addresses import public_connector
from scrubjay.tools.addresses import host_of
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.settings import WebSettings

if TYPE_CHECKING:
    import aiohttp

_NOT_CONTENT = "title, script, style, noscript, template, nav, footer, aside, svg, iframe, img, [hidden]"
_TEXTUAL = re.compile(r"text/.*|application/(.*\+)?(json|xml|javascript|yaml|toml)")

web_tool = partial(builtin, outside=True, idempotent=True, parallel=True, tool_type="letta_builtin")


class Fetch(Struct):
    url: Annotated[str, about("An http or https URL.")]


async def read_up_to(response: "aiohttp.ClientResponse", limit: int) -> tuple[bytes, bool]:
    """The body's start, and whether that is all of it."""
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > limit:
            return bytes(body[:limit]), False
    return bytes(body), True


def _markdown(html: str, url: str) -> str:
    from scrubjay.memory.files.markup import Page, markdown

    page = Page(html, "html.parser")
    title = page.title.get_text(strip=True) if page.title else ""
    if base := page.select_one("base[href]"):
        with suppress(ValueError):
            url = urljoin(url, str(base["href"]))
    # The head is not removed whole, because a page that leaves out </head> is parsed with its body inside it.
    root = page.select_one(":is(main, [role=main]):not([hidden])") or page.body or page
    for element in root.select(_NOT_CONTENT):
        element.extract()
    for link in root.select("a[href]"):
        try:
            link["href"] = urljoin(url, str(link["href"]))
        except ValueError:
            del link["href"]
    text = markdown(root)
    return f"# {title}\n\n{text}" if title and not text.startswith("# ") else text


async def _fetch(settings: WebSettings, call: Invocation, args: Fetch) -> ToolOutput:
    import aiohttp

    url = args.url.strip()
    host = host_of(url)
    connector = aiohttp.TCPConnector() if settings.allow_private else public_connector(settings.allow_hosts)
    timeout = aiohttp.ClientTimeout(settings.timeout)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=timeout, headers={"User-Agent": "Scrubjay"}) as session,
            session.get(url) as response,
        ):
            kind = response.content_type if "Content-Type" in response.headers else "text/plain"
            if response.status >= 400:
                raise Invalid(f"{host} answered with HTTP status {response.status}.")
            if not _TEXTUAL.fullmatch(kind):
                raise Invalid(f"The page is {kind}, and only HTML and text can be read.")
            body, whole = await read_up_to(response, settings.max_page_bytes)
    except TimeoutError:
        raise Invalid(f"{host} didn't answer in {settings.timeout:g} seconds.") from None
    except aiohttp.TooManyRedirects:
        raise Invalid(f"{host} redirects too many times.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise Invalid(f"Couldn't fetch from {host}: {type(error).__name__}: {error}") from None
    text = await asyncio.to_thread(decode, body, "The page", response.charset)
    if "html" in kind:
        text = await asyncio.to_thread(_markdown, text, str(response.url))
    return ToolOutput(clean(text) + ("" if whole else f"\n\n[Only the first {len(body)} bytes were read.]"))


def fetch_webpage_tool(settings: WebSettings) -> RunnableTool:
    description = "Read a web page. Returns its main text as Markdown."
    return web_tool("fetch_webpage", description, Fetch, partial(_fetch, settings))
