"""The tool `web_search`, through Exa or SearXNG."""

import os
from datetime import date
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from scrubjay.domain.errors import Invalid
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json, to_json
from scrubjay.tools.addresses import host_of
from scrubjay.tools.builtins.define import about
from scrubjay.tools.builtins.fetch_webpage import read_up_to, web_tool
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.settings import WebSettings

_MAX_REPLY_BYTES = 20_000_000
_SEARXNG_CATEGORIES = {"news": "news", "research paper": "science", "github": "it"}


class WebQuery(Struct):
    query: Annotated[str, about("What to look for.", min_length=1)]
    num_results: Annotated[int, about("How many results.", ge=1, le=100)] = 10
    category: Annotated[str, about("A kind of page, such as 'news' or 'research paper'.")] | None = None
    include_text: Annotated[bool, about("Also return each page's text, where the provider has it.")] = False
    include_domains: Annotated[list[str], about("Only these sites.")] | None = None
    exclude_domains: Annotated[list[str], about("Not these sites.")] | None = None
    start_published_date: Annotated[str, about("YYYY-MM-DD.")] | None = None
    end_published_date: Annotated[str, about("YYYY-MM-DD.")] | None = None
    user_location: Annotated[str, about("A two-letter country code.")] | None = None


class Hit(Struct, rename="camel"):
    url: str = ""
    title: str | None = None
    published_date: str | None = None
    author: Any = None
    highlights: list[str] | None = None
    summary: str | None = None
    text: str | None = None
    content: str | None = None  # SearXNG's excerpt


class SearchResponse(Struct):
    results: list[Hit]


async def _request(provider: str, method: str, base_url: str, timeout: float, **request: Any) -> list[Hit]:
    import aiohttp

    url = base_url.rstrip("/") + "/search"
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout), proxy=proxy_for(url, os.environ)) as session,
            session.request(method, url, allow_redirects=False, **request) as response,
        ):
            body, _ = await read_up_to(response, _MAX_REPLY_BYTES)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Invalid(f"{provider} can't be reached: {type(error).__name__}.") from None
    if response.status != 200:
        hint = "Check the API key." if provider == "Exa" else "Its settings must list json under search.formats."
        hint = hint if response.status in (401, 403) else body[:300].decode(errors="replace")
        raise Invalid(f"{provider} answered with HTTP status {response.status}. {hint}")
    try:
        return msgspec.convert(parse_json(body), SearchResponse).results
    except (Invalid, msgspec.ValidationError) as error:
        raise Invalid(f"{provider}'s answer can't be read: {error}") from None


async def _exa(settings: WebSettings, key: str, args: WebQuery) -> list[Hit]:
    body = {
        "query": args.query,
        "numResults": args.num_results,
        "category": args.category,
        "includeDomains": args.include_domains,
        "excludeDomains": args.exclude_domains,
        "startPublishedDate": args.start_published_date,
        "endPublishedDate": args.end_published_date,
        "userLocation": args.user_location,
        "contents": {"highlights": True, "text": args.include_text},
    }
    given = {name: value for name, value in body.items() if value}
    return await _request("Exa", "POST", settings.exa_url, settings.timeout, json=given, headers={"x-api-key": key})


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text[:10]) if text else None
    except ValueError:
        raise Invalid(f"{text!r} is not a date of the form YYYY-MM-DD.") from None


def _wanted(hit: Hit, args: WebQuery, start: date | None, end: date | None) -> bool:
    """A page with no date passes, as most have none."""
    try:
        host, day = "." + host_of(hit.url), _day(hit.published_date)
    except Invalid:
        return False

    def among(domains: list[str] | None) -> bool:
        return any(host.endswith("." + domain.lower()) for domain in domains or ())

    if among(args.exclude_domains) or (args.include_domains and not among(args.include_domains)):
        return False
    return day is None or (start or day) <= day <= (end or day)


async def _searxng(settings: WebSettings, url: str, args: WebQuery) -> list[Hit]:
    start, end = _day(args.start_published_date), _day(args.end_published_date)
    sites = " OR ".join(f"site:{domain}" for domain in args.include_domains or ())
    category = _SEARXNG_CATEGORIES.get(args.category or "", "general")
    query = {"q": f"{args.query} {sites}".strip(), "format": "json", "categories": category}
    hits = await _request("SearXNG", "GET", url, settings.timeout, params=query)
    return [hit for hit in hits if _wanted(hit, args, start, end)]


def _shown(hit: Hit) -> Json:
    fields = {name: getattr(hit, name) for name in ("title", "url", "published_date", "author", "highlights", "text")}
    return {name: value for name, value in (fields | {"summary": hit.summary or hit.content}).items() if value}


async def _search(settings: WebSettings, exa_key: str | None, call: Invocation, args: WebQuery) -> ToolOutput:
    own_key = call.env.get("EXA_API_KEY")
    if settings.searxng_url and not own_key:
        hits = await _searxng(settings, settings.searxng_url, args)
    elif key := own_key or exa_key:
        hits = await _exa(settings, key, args)
    else:
        raise Invalid("Web search is not set up. It needs EXA_API_KEY, or searxng_url in the config's [web].")
    return ToolOutput(to_json({"query": args.query, "results": [_shown(hit) for hit in hits[: args.num_results]]}))


def web_search_tool(settings: WebSettings, exa_key: str | None) -> RunnableTool:
    description = "Search the web. Returns titles, URLs and excerpts."
    return web_tool("web_search", description, WebQuery, partial(_search, settings, exa_key))
