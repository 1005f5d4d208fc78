// Turns, latency and tokens over time.

import { duration, number, short } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { useFilter } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Segments } from "../parts/form.js";
import { Loaded } from "../parts/states.js";

// Seconds in an interval, and how many intervals.
const PERIODS = { Hour: [120, 30], Day: [3600, 24], Week: [21_600, 28], Month: [86_400, 30] };

/** The start that puts now in the last interval, with the intervals on the local clock's round times. */
function startOf(interval, count) {
  const offset = new Date().getTimezoneOffset() * 60;
  const current = Math.floor((Date.now() / 1000 - offset) / interval);
  return new Date(((current - count + 1) * interval + offset) * 1000).toISOString();
}

function Figures({ intervals }) {
  const sum = (key) => intervals.reduce((total, each) => total + each[key], 0);
  const latest = intervals.findLast((each) => each.p50_ms !== null);
  const turns = [
    ["Turns", "series-0", (each) => each.runs - each.failed],
    ["Failed", "series-bad", (each) => each.failed],
  ];
  const latency = [
    ["Median", "series-0", (each) => each.p50_ms],
    ["95th percentile", "series-pale", (each) => each.p95_ms],
  ];
  const tokens = [
    ["Input", "series-0", (each) => each.prompt_tokens - each.cached_tokens],
    ["Cached input", "series-pale", (each) => each.cached_tokens],
    ["Output", "series-2", (each) => each.completion_tokens],
  ];
  return html`<div class="charts">
    <${Chart} title="Turns" headline=${number(sum("runs"))} intervals=${intervals} series=${turns} format=${number} />
    <${Chart} title="Latency (latest median)" headline=${latest ? duration(latest.p50_ms) : "–"} intervals=${intervals} series=${latency} format=${duration} overlaid />
    <${Chart} title="Tokens" headline=${short(sum("prompt_tokens") + sum("completion_tokens"))} intervals=${intervals} series=${tokens} format=${short} />
  </div>`;
}

export function Charts({ agentId }) {
  const [chosen, setPeriod] = useFilter("period", "Day");
  const period = Object.hasOwn(PERIODS, chosen) ? chosen : "Day";
  const [interval, count] = PERIODS[period];
  const query = { agent_id: agentId, interval, count, start_date: startOf(interval, count) };
  const found = useGet("runs/stats", query, { on: ["runs"], agent: agentId, gap: 5000, keep: true });
  return html`<div class="row between">
      <h2>Activity</h2><${Segments} label="Period" options=${Object.keys(PERIODS)} value=${period} onChange=${setPeriod} />
    </div>
    <${Loaded} from=${found}>${(intervals) => html`<${Figures} intervals=${intervals} />`}<//>`;
}
