"""Checks how a view looks. SCRUBJAY_SCREENSHOTS names a folder to save a picture of each in."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

# A finding has the impact of its rule, so the milder rules need not run.
AXE = """async options => {
    const mild = axe._audit.rules.filter(rule => ['minor', 'moderate'].includes(rule.impact));
    const rules = Object.fromEntries(mild.map(rule => [rule.id, {enabled: false}]));
    return (await axe.run({rules, ...options})).violations;
}"""
# Anything that reaches past the window's side, outside the boxes that are meant to scroll.
SPILLS = """() => [...document.querySelectorAll('main *')]
    .filter(each => !each.closest('.graph, .markdown table, pre, .clip'))
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 80))"""

# Controls that are too low for a finger. A checkbox is as large as its label.
TOO_SMALL = """() => [...document.querySelectorAll('button, .button, select, input, summary, .tabs a, .areas a')]
    .map(each => each.closest('label') ?? each)
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().height < 43.5)
    .map(each => 'too small: ' + each.outerHTML.slice(0, 80))"""


def faults_of(page, name, **axe_options):
    """What axe calls serious or critical, what doesn't fit, and on a phone what is too small to tap."""
    expect(page.locator(".loading")).to_have_count(0)
    if folder := os.environ.get("SCRUBJAY_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", animations="disabled")
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    found = page.evaluate(AXE, {"resultTypes": ["violations"], **axe_options})
    serious = [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]
    return serious + page.evaluate(SPILLS) + (page.evaluate(TOO_SMALL) if page.viewport_size["width"] < 500 else [])
