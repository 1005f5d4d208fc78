"""Draws the results of the `turns` part: python -m benchmarks.performance.chart RESULTS.json CHART.svg

It has no background, and only colours that stand out from both white and black, as a page's theme can't be known.
"""

import argparse
import json
import math
from html import escape
from pathlib import Path

from benchmarks.performance.tables import LABELS, TIMES_THE_PEER, number, times_faster

INK = "#777f89"
SERIES = {
    "scrubjay": ("Scrubjay", "#2f81f7"),
    "floor": ("Floor: forward and commit twice", "#8b949e"),
    "peer": ("Letta 0.16.8 (retired)", "#cf7316"),
}
WIDTH, LEFT, RIGHT, TOP, ROW = 820, 215, 705, 84, 46


def milliseconds(figures):
    if not figures or "failed" in figures:
        return None
    return 1000 / figures["turns_per_s"] if "turns_per_s" in figures else figures["p50_ms"]


def text(x, y, words, anchor="start", colour=INK, size=13, weight=400):
    style = f'text-anchor="{anchor}" fill="{colour}" font-size="{size}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def line(x1, y1, x2, y2, opacity, width=1):
    style = f'stroke="{INK}" stroke-opacity="{opacity}" stroke-width="{width}"'
    return f'<path d="M{x1:.1f} {y1}L{x2:.1f} {y2}" {style}/>'


def marker(name, x, y):
    """Each series has a shape of its own, for readers who can't tell the colours apart."""
    colour = SERIES[name][1]
    if name == "peer":
        return f'<rect x="{x - 5.5:.1f}" y="{y - 5.5}" width="11" height="11" rx="2" fill="{colour}"/>'
    paint = f'r="6" fill="{colour}"' if name == "scrubjay" else f'r="4" fill="none" stroke="{colour}" stroke-width="2"'
    return f'<circle cx="{x:.1f}" cy="{y}" {paint}/>'


def row(case, times, ratio, y, place):
    yield text(0, y + 4, LABELS[case] + (", time per turn" if case.startswith("concurrent") else ""))
    yield line(place(min(times.values())), y, place(max(times.values())), y, 0.45, 2)
    for name, value in times.items():
        yield marker(name, place(value), y)
        above = name != "floor"
        yield text(place(value), y - 11 if above else y + 17, number(value), "middle", SERIES[name][1], 11 + above)
    if ratio:
        yield text(WIDTH, y + 5, f"{ratio:,.0f}× faster", "end", SERIES["scrubjay"][1], 14, 600)


def draw(servers):
    cases = {
        case: {name: value for name in SERIES if (value := milliseconds(servers.get(name, {}).get(case)))}
        for case in LABELS
        if case in TIMES_THE_PEER and milliseconds(servers["scrubjay"].get(case))
    }
    powers = [math.log10(value) for times in cases.values() for value in times.values()]
    low, high, bottom = min(powers) - 0.15, max(powers) + 0.15, TOP + ROW * len(cases) - ROW // 2

    def place(value):
        return LEFT + (RIGHT - LEFT) * (math.log10(value) - low) / (high - low)

    title = "Median milliseconds with a model that answers at once (log scale, less is better)"
    shapes, x = [f"<title>{title}</title>", text(0, 16, title, size=14, weight=600)], 7
    for name in [name for name in SERIES if name in servers]:
        shapes += [marker(name, x, 38), text(x + 13, 42, SERIES[name][0])]
        x += 50 + 6.6 * len(SERIES[name][0])
    for tick in (10**power for power in range(math.ceil(low), math.floor(high) + 1)):
        shapes.append(line(place(tick), TOP - 24, place(tick), bottom, 0.22))
        shapes.append(text(place(tick), bottom + 17, f"{tick:,g} ms", "middle", size=12))
    for index, (case, times) in enumerate(cases.items()):
        ratio = times_faster(servers["scrubjay"][case], servers.get("peer", {}).get(case))
        shapes += row(case, times, ratio, TOP + ROW * index, place)
    frame = f'viewBox="-10 -6 {WIDTH + 20} {bottom + 36}" width="{WIDTH + 20}" role="img"'
    font = 'font-family="system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {font}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    if "turns" not in (results := json.loads(options.results.read_text())):
        parser.error(f"{options.results} has no `turns` part")
    options.chart.write_text(draw(results["turns"]["figures"]), encoding="utf-8")
