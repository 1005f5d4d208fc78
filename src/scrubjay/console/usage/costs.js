// What model calls have cost, by day and by who made them.
import { count, dollars, number, short } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { useFilter } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Segments, Select } from "../parts/form.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";

const PERIODS = { "7 days": 7, "30 days": 30, "90 days": 90 };
// By dimension: its heading, the field that holds a group's id, and a group's name.
const GROUPS = {
  model: ["Model", "model", (row) => row.model],
  agent: ["Agent", "agent_id", (row) => row.agent_name ?? (row.agent_id ? "Deleted agent" : "No agent")],
  user: ["User", "user_id", (row) => row.user_id ?? "Owner, groups and erased users"],
  key: ["Key", "key_id", (row) => row.key_name ?? row.key_id ?? "No named key"],
};
const COLOURS = ["series-0", "series-2", "series-5", "series-1", "series-3"];
const LISTED = 50;
const MOST_ROWS = 10_000;
const LIVE = { on: ["usage"], gap: 3000 };

const dayOf = (ago) => new Date(Date.now() - ago * 86_400_000).toISOString().slice(0, 10);
const dayName = (day) => new Date(day).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });
const tokensOf = (row) => row.prompt_tokens + row.completion_tokens;
const sum = (rows, value) => rows.reduce((total, row) => total + (value(row) ?? 0), 0);

/** `totals` has a row for each day, and `parts` one for each day and group. The dearest groups get a colour each. */
function Figures({ days, totals, parts, groups, by }) {
  const [, id, nameOf] = GROUPS[by];
  const intervals = Array.from({ length: days }, (_, index) => dayOf(days - 1 - index)).map((start) => ({
    start,
    total: totals.filter((row) => row.day === start),
    parts: parts.filter((row) => row.day === start),
  }));
  const named = parts.length < MOST_ROWS ? groups.slice(0, COLOURS.length) : [];
  function chart(title, value, format) {
    const share = (day, some) =>
      sum(
        day.parts.filter((row) => some.some((group) => group[id] === row[id])),
        value,
      );
    const series = named.map((group, index) => [nameOf(group), COLOURS[index], (day) => share(day, [group])]);
    const rest = (day) => Math.max(0, Number((sum(day.total, value) - share(day, named)).toFixed(9)));
    if (groups.length > named.length) series.push([named.length ? "Others" : "All", "series-4", rest]);
    return html`<${Chart} title=${title} headline=${format(sum(totals, value))} intervals=${intervals} series=${series} format=${format} when=${dayName} />`;
  }
  const unpriced = sum(totals, (row) => row.unpriced_calls);
  return html`<div class="charts">${chart("Cost", (row) => row.cost_usd, dollars)}${chart("Tokens", tokensOf, short)}</div>
    ${
      unpriced > 0 &&
      html`<div class="notice warn"><${Icon} name="alert" /><span>The cost leaves out ${count(unpriced, "call")} to models with no known price.</span></div>`
    }`;
}

function Report({ days, by }) {
  const [heading, id, nameOf] = GROUPS[by];
  const useReport = (grouping, limit) =>
    useGet("usage", { start_date: dayOf(days - 1), group_by: grouping, limit }, LIVE);
  const reports = [useReport("day"), useReport(`day,${by}`, MOST_ROWS), useReport(by, LISTED + 1)];
  const [totals, parts, groups] = reports.map((report) => report.data);
  const found = {
    data: totals && parts && groups,
    error: reports.find((report) => report.error)?.error,
    reload: () => reports.map((report) => report.reload()),
  };
  const columns = {
    [heading]: (row) => html`<strong>${nameOf(row)}</strong>`,
    Cost: (row) => (row.cost_usd === null ? html`<span class="muted">No price</span>` : dollars(row.cost_usd)),
    Calls: (row) => number(row.calls),
    "Tokens in": (row) => number(row.prompt_tokens),
    Cached: (row) => number(row.cached_tokens),
    Out: (row) => number(row.completion_tokens),
  };
  return html`<${Loaded} from=${found} empty=${html`<${Empty} icon="usage" title="No model was called in these days" />`}>
    ${() => html`<${Figures} days=${days} totals=${totals} parts=${parts} groups=${groups} by=${by} />
      <${Table} label="Cost by ${by}" rows=${groups.slice(0, LISTED)} columns=${columns} keyOf=${(row) => row[id] ?? ""} />
      <small>${groups.length > LISTED && `These are the ${LISTED} that cost most. `}Days are in UTC.</small>`}
  <//>`;
}

export function Costs() {
  const [chosenPeriod, setPeriod] = useFilter("period", "30 days");
  const [chosenGroup, setGroup] = useFilter("by", "model");
  const period = Object.hasOwn(PERIODS, chosenPeriod) ? chosenPeriod : "30 days";
  const by = Object.hasOwn(GROUPS, chosenGroup) ? chosenGroup : "model";
  return html`<div class="row between wrap">
      <${Select} label="Group" value=${by} options=${Object.keys(GROUPS).map((each) => [each, `By ${each}`])} onChange=${setGroup} />
      <${Segments} label="Period" options=${Object.keys(PERIODS)} value=${period} onChange=${setPeriod} />
    </div>
    <${Report} days=${PERIODS[period]} by=${by} />`;
}
