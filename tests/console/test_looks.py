"""Every view that a module of views/ lists, in both themes and at both widths."""

import importlib
import pkgutil

import pytest
from playwright.sync_api import expect

from tests.console import views
from tests.console.auditing import faults_of
from tests.console.using import DESKTOP, PHONE, button

# A theme changes nothing but colours.
COLOURS = {"runOnly": ["color-contrast", "link-in-text-block"]}
# The bytes of the console's own files, without the data that it shows.
LOADED = """performance.getEntries().filter(entry => !entry.name.includes("/v1/"))
    .reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"""


@pytest.mark.parametrize("width", ["desktop", "phone"])
@pytest.mark.parametrize("area", [module.name for module in pkgutil.iter_modules(views.__path__)])
def test_every_view_is_accessible_and_fits(visit, scene, area, width):
    assert scene.filled
    page, faults = visit(scene, "/nowhere", **(PHONE if width == "phone" else DESKTOP)), {}
    page.on("dialog", lambda dialog: dialog.accept())  # a view may leave a form half filled in
    light, dark = ("phone", "phone-dark") if width == "phone" else ("light", "dark")
    listed = importlib.import_module(f"{views.__name__}.{area}").views(scene)
    for name, (place, steps, sign) in listed.items():
        page.goto(f"{scene.url}/#/nowhere")
        expect(page.get_by_text("There is no such page")).to_be_visible()
        page.goto(f"{scene.url}/#{place}")
        for step in steps:
            step(page) if callable(step) else button(page, step).first.click()
        expect(page.get_by_text(sign).locator("visible=true").first).to_be_visible()
        for scheme, look, options in [("light", light, {}), ("dark", dark, COLOURS)]:
            page.emulate_media(color_scheme=scheme)
            if found := faults_of(page, f"{look}-{name}", **options):
                faults[f"{look}-{name}"] = found
        if name == next(iter(listed)) and not steps:
            print(f"first load of {place}: {(size := page.evaluate(LOADED)):,} bytes")
            assert size < 200_000
    assert not faults, faults
