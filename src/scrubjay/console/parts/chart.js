// A bar chart over time.
import { dateTime, percent } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { html } from "../lib/ui.js";

needStyles("figures");

/**
 * `series` holds [name, colour, value of an interval]. Bars are stacked, or with `overlaid` all start at zero.
 * `when` writes an interval's `start`.
 */
export function Chart({ title, headline, intervals, series, format, overlaid, when = dateTime }) {
  const values = intervals.map((each) => series.map(([, , value]) => value(each) ?? 0));
  const heights = values.map((each) => (overlaid ? each.map((value, index) => value - (each[index - 1] ?? 0)) : each));
  const top = Math.max(...heights.map((each) => each.reduce((sum, value) => sum + value, 0)));
  const tip = (at) =>
    [when(intervals[at].start), ...series.map(([name], index) => `${name}: ${format(values[at][index])}`)].join("\n");
  return html`<figure class="card padded chart" aria-label=${title}>
    <figcaption><small>${title}</small><strong>${headline}</strong></figcaption>
    <small class="peak">${top ? format(top) : ""}</small>
    <div class="bars" role="img" aria-label="${title} over time, at most ${format(top)}">
      ${heights.map(
        (stack, at) => html`<div title=${tip(at)}>
        ${stack.map((value, index) => value > 0 && html`<i class=${series[index][1]} style=${{ height: percent(value, top) }} />`)}
      </div>`,
      )}
    </div>
    <div class="row between"><small>${when(intervals[0].start)}</small><small>now</small></div>
    <ul class="legend">${series.map(([name, colour]) => html`<li><i class=${colour} />${name}</li>`)}</ul>
  </figure>`;
}
