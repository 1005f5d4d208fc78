import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from scrubjay.models.public_addresses import is_public
from scrubjay.tools.settings import WebSettings

PAGE = """<html><head><meta charset="latin-1"><title>Jays</title><script>x()</script></head>
<body><nav>Menu</nav><main><h2>Café</h2><p>They <a href="/cache">cache</a> food.</p></main></body></html>"""
HITS = [
    {"url": "https://a.example/1", "title": "A", "content": "old", "publishedDate": "2001-01-01T00:00:00"},
    {"url": "https://www.b.example/2", "title": "B", "content": "new", "publishedDate": None},
    {"url": "https://c.example/3", "title": "C", "highlights": ["hi"]},
]


@pytest.fixture
async def site():
    seen = []

    async def answer(request):
        seen.append((request.path, dict(request.query), request.headers.get("x-api-key"), await request.read()))
        match request.path:
            case "/page":
                return web.Response(body=PAGE.encode("latin-1"), content_type="text/html")
            case "/go":
                raise web.HTTPFound(request.query.get("to", "/go"))
            case "/long":
                return web.Response(text="x" * 5000)
            case "/echo":
                return web.Response(body=bytes.fromhex(request.query["hex"]), content_type="text/html")
            case "/image":
                return web.Response(body=b"x", content_type="image/png")
            case "/search":
                return web.json_response({"results": HITS})
        raise web.HTTPForbidden

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with LocalServer(app, host="127.0.0.1") as server:
        server.seen, server.base = seen, f"http://127.0.0.1:{server.port}"
        yield server


def test_which_addresses_are_public():
    private = (
        "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1"
    )
    wrapped = "::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"
    assert [address for address in f"{private} {wrapped}".split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "127.1"])
async def test_a_private_address_is_never_dialled(bench, site, host):
    outcome = await bench.call("fetch_webpage", {"url": f"http://{host}:{site.port}/page"})
    assert not outcome.ok and "address" in outcome.text
    assert site.seen == []


async def test_nor_after_a_redirect(make_bench, site):
    bench = make_bench(web=WebSettings(allow_hosts=("localhost",)))
    elsewhere = f"http://[::ffff:127.0.0.1]:{site.port}/page"
    outcome = await bench.call("fetch_webpage", {"url": f"http://localhost:{site.port}/go?to={elsewhere}"})
    assert not outcome.ok and "private" in outcome.text
    assert [path for path, *_ in site.seen] == ["/go"]


async def test_a_page_comes_back_as_markdown(make_bench, site):
    bench = make_bench(web=WebSettings(allow_hosts=("127.0.0.0/8",), max_page_bytes=1000))

    async def fetch(path):
        return (await bench.call("fetch_webpage", {"url": site.base + path})).text

    assert await fetch("/go?to=/page") == f"# Jays\n\n## Café\n\nThey [cache]({site.base}/cache) food."
    assert await fetch("/long") == "x" * 1000 + "\n\n[Only the first 1000 bytes were read.]"
    assert "image/png" in await fetch("/image")
    assert "status 403" in await fetch("/other")
    assert "too many times" in await fetch("/go")
    assert "http://" in (await bench.call("fetch_webpage", {"url": "file:///notes.txt"})).text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (b"<head><title>T</title><p>Text", "# T\n\nText"),
        (b"<body><main hidden>Old</main><main>Text</main>", "Text"),
        (b"<meta charset=iso-8859-1><p>\x93Text\x94", "\u201cText\u201d"),
        (b"<meta charset=utf-16><p>Text", "Text"),
        (b"<ol><li>One<li>Two</ol>", "1. One\n2. Two"),
        (b"<base href=https://a.example/b/><a href=c>Text</a>", "[Text](https://a.example/b/c)"),
    ],
)
async def test_a_page_is_read_as_a_browser_reads_it(make_bench, site, page, text):
    bench = make_bench(web=WebSettings(allow_hosts=("127.0.0.1",)))
    assert (await bench.call("fetch_webpage", {"url": f"{site.base}/echo?hex={page.hex()}"})).text == text


async def test_search_through_exa(make_bench, site, monkeypatch):
    monkeypatch.delenv("EXA_API_KEY", raising=False)
    bench = make_bench(web=WebSettings(exa_url=site.base))
    args = {"query": "jays", "num_results": 3, "include_domains": ["c.example"]}
    assert "not set up" in (await bench.call("web_search", args)).text
    found = json.loads((await bench.call("web_search", args, env={"EXA_API_KEY": "key"})).text)
    assert found["results"][2] == {"title": "C", "url": "https://c.example/3", "highlights": ["hi"]}
    ((_, _, key, body),) = site.seen
    assert (key, json.loads(body)["includeDomains"], json.loads(body)["numResults"]) == ("key", ["c.example"], 3)


async def test_search_through_searxng(make_bench, site):
    args = {"query": "a&b", "exclude_domains": ["c.example"], "start_published_date": "2020-01-01"}
    found = json.loads((await make_bench(web=WebSettings(searxng_url=site.base)).call("web_search", args)).text)
    assert found["results"] == [{"title": "B", "url": "https://www.b.example/2", "summary": "new"}]
    assert site.seen[0][1] == {"q": "a&b", "format": "json", "categories": "general"}
    refused = await make_bench(web=WebSettings(searxng_url=site.base + "/other")).call("web_search", args)
    assert "search.formats" in refused.text
