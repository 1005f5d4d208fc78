"""A real Chromium in front of a real server. A page that logs an error, or asks another site, fails its test."""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.scene import Scene

# No name resolves and no address is reached but the servers', whatever Chromium itself may want.
ISOLATED = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


def chromium():
    """The headless shell comes first. The whole browser builds a hidden window, toolbars and all, for each test."""
    installed = filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "chromium-browser"]))
    found = os.environ.get("SCRUBJAY_TEST_CHROMIUM") or next(installed, None)
    return found or pytest.skip("needs Chromium on PATH, or its path in SCRUBJAY_TEST_CHROMIUM")


# Playwright keeps an event loop running in this thread, so it has to end before any async test begins.
@pytest.fixture(scope="package")
def browser():
    path = chromium()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=ISOLATED) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """`visit(server, "/agents")` opens that page in a new profile. Options are those of a browser context.

    `other_site` starts the addresses of a site that the page may go to.

    `visit.tab(page, "/agents")` opens another tab of the same profile.
    """
    faults = []

    def on_console(message):
        # The browser logs each refusal by the API, which the page is there to show.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def open_page(server, place="", other_site="data:", **options):
        options = {"viewport": {"width": 1280, "height": 800}, "locale": "en-GB", "reduced_motion": "reduce"} | options
        context = cleanup.enter_context(browser.new_context(**options))
        own = (f"{server.url}/", f"blob:{server.url}/", "data:", other_site)
        context.on("request", lambda request: request.url.startswith(own) or faults.append(f"asked for {request.url}"))
        return open_in(context, f"{server.url}/#{place}")

    def open_in(context, address):
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(address)
        return page

    open_page.tab = lambda page, place="": open_in(page.context, f"{page.url.partition('#')[0]}#{place}")
    with ExitStack() as cleanup:
        yield open_page
    assert not faults


@pytest.fixture
def slow_link():
    """`slow_link(page)` gives the page a bad mobile connection from then on. `latency` is in milliseconds."""

    def throttle(page, latency=300, bytes_per_second=50_000):
        session = page.context.new_cdp_session(page)
        rates = {"downloadThroughput": bytes_per_second, "uploadThroughput": bytes_per_second}
        session.send("Network.enable")
        session.send("Network.emulateNetworkConditions", {"offline": False, "latency": latency, **rates})

    return throttle


@pytest.fixture(scope="module")
def scene(browser, tmp_path_factory, model_server):
    """A server with something to show on every page."""
    with ExitStack() as cleanup:
        yield Scene(tmp_path_factory.mktemp("home"), model_server, cleanup)
