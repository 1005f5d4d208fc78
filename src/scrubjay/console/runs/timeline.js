// A run's steps in order, with what happened between them.
import { entriesOf } from "../chat/entries.js";
import { Entry } from "../chat/entry.js";
import { path } from "../lib/api.js";
import { number } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { endOf, Step } from "./step.js";

const STEPS_A_PAGE = 50;
const LIVE = { on: ["runs"], gap: 500 };

/** A call that waited for approval is in one run, and its result in the next. This gives the other run's half. */
function useOtherHalf(run, stepId, field) {
  const found = useGet(stepId && path`steps/${stepId}/messages`, {}, LIVE).data ?? [];
  return found.filter((message) => message[field] && message.run_id !== run.id);
}

/** Gives { step, entries } and { entry }, in order. `first` and `last` say whether these steps begin and end the run. */
function arranged(entries, steps, first, last) {
  const items = steps.map((step) => ({ step, entries: [], before: [] }));
  let loose = [];
  let reached = -1;
  for (const entry of entries) {
    const id = entry.kind === "user" ? null : entry.message.step_id;
    const at = steps.findIndex((step) => step.id === id);
    if (at >= 0) {
      items[Math.min(at, reached + 1)].before.push(...loose.splice(0));
      items[at].entries.push(entry);
      reached = at;
    } else if (id && reached < 0 && !first) loose = [];
    else if (id && reached >= 0 && !last) break;
    else loose.push(entry);
  }
  // A step that failed has no messages, and comes after whatever led up to it.
  items[reached + 1]?.before.push(...loose.splice(0));
  const alone = (entry) => ({ entry });
  return [...items.flatMap((item) => [...item.before.map(alone), item]), ...(last ? loose.map(alone) : [])];
}

function Compaction({ entry }) {
  const stats = entry.message.compaction_stats ?? {};
  const figures = {
    "Tokens in": stats.prompt_tokens,
    Out: stats.completion_tokens,
    "Context before": stats.context_tokens_before,
    After: stats.context_tokens_after,
  };
  return html`<li class="card padded stack tight">
    <h3>Compaction</h3>
    <ul class="legend">
      ${Object.entries(figures).map(([name, value]) => value != null && html`<li>${name} <b>${number(value)}</b></li>`)}
    </ul>
    <${Entry} entry=${entry} />
  </li>`;
}

const runLink = (text, id) => html`<small>${text} <a href=${path`#/runs/${id}`}>run ${id.slice(-8)}</a>.</small>`;

function Between({ run, entry }) {
  const { message } = entry;
  if (message.message_type === "summary_message") return html`<${Compaction} entry=${entry} />`;
  return html`<li class="stack tight">
    <${Entry} entry=${entry} />${message.run_id !== run.id && runLink("Asked for in", message.run_id)}
  </li>`;
}

/** The tokens that no step or compaction shows. */
function unlisted(run, steps, messages) {
  const calls = [...steps, ...messages.map((message) => message.compaction_stats ?? {})];
  return calls.reduce(
    (left, each) => left - (each.prompt_tokens ?? 0) - (each.completion_tokens ?? 0),
    run.usage.total_tokens,
  );
}

export function Timeline({ run }) {
  const pages = usePages(path`runs/${run.id}/steps`, { order: "asc" }, { size: STEPS_A_PAGE, ...LIVE });
  const found = useGet(path`runs/${run.id}/messages`, { include_all: true }, { ...LIVE, whole: true });
  const own = found.data ?? [];
  const answers = own.some((message) => message.message_type === "approval_response_message");
  const asked = useOtherHalf(run, answers && own.find((message) => message.tool_returns)?.step_id, "tool_calls");
  const paused = pages.data?.find((step) => step.stop_reason === "requires_approval");
  const results = useOtherHalf(run, paused?.id, "tool_returns");
  function show(steps) {
    const span = Math.max(run.total_duration_ns ?? 0, ...steps.map((step) => endOf(run, step)));
    const items = arranged(entriesOf([...asked, ...own, ...results]), steps, !pages.previous, !pages.next);
    const other = run.completed_at && found.data && !pages.previous && !pages.next && unlisted(run, steps, own);
    if (!items.length) return html`<${Empty} title="No step has ended" />`;
    const item = ({ step, entries, entry }) =>
      step
        ? html`<${Step} key=${step.id} run=${run} step=${step} span=${span} position=${(pages.number - 1) * STEPS_A_PAGE + steps.indexOf(step) + 1}>
            ${entries.map((each) => html`<${Entry} key=${each.key} entry=${each} />`)}
            ${step === paused && results[0]?.run_id && runLink("Answered in", results[0].run_id)}
          <//>`
        : html`<${Between} key=${entry.key} run=${run} entry=${entry} />`;
    return html`<ol class="stack" aria-label="Timeline">${items.map(item)}</ol>
      ${other > 0 && html`<small>Other model calls, such as those that look for a prompt which the model takes, used ${number(other)} tokens.</small>`}`;
  }
  return html`<h2>Timeline</h2>
    <${Problem} error=${found.error} retry=${found.reload} />
    <${Loaded} from=${pages}>${show}<//>
    <${Pager} pages=${pages} />`;
}
