import { AgentLink } from "../agents/names.js";
import { path } from "../lib/api.js";
import { nanoseconds, number, words } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { useFilter, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Select } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { Charts } from "./charts.js";
import { RunOutcome, sourceOf, userOf } from "./outcome.js";

const FILTERS = [
  ["", "Any status"],
  ...["running", "completed", "failed", "cancelled"].map((each) => [each, words(each)]),
];

export function Runs({ agentId }) {
  const [status, setStatus] = useFilter("status");
  const pages = usePages(
    "runs/",
    { agent_id: agentId, statuses: status },
    { on: ["runs", "deliveries"], gap: 500, agent: agentId },
  );
  const columns = {
    Run: (run) => html`<a href=${path`#/runs/${run.id}`}><code>${run.id.slice(-8)}</code></a>`,
    ...(!agentId && { Agent: (run) => html`<${AgentLink} id=${run.agent_id} conversation=${run.conversation_id} />` }),
    ...(pages.data?.some((run) => run.user_id) && { User: userOf }),
    Status: (run) =>
      html`<${RunOutcome} run=${run} /> ${run.recoveries > 0 && html`<span class="badge warn">Recovered</span>`}`,
    From: sourceOf,
    Steps: (run) => number(run.step_count),
    Tokens: (run) => number(run.usage.total_tokens),
    Time: (run) => nanoseconds(run.total_duration_ns),
    Started: (run) => html`<${When} date=${run.created_at} />`,
  };
  return html`<${Charts} agentId=${agentId} />
    <div class="row between"><h2>Latest runs</h2><${Select} label="Status" value=${status} options=${FILTERS} onChange=${setStatus} /></div>
    <${PagedTable} label="Runs" pages=${pages} columns=${columns}
      empty=${html`<${Empty} icon="runs" title=${status ? `No ${status} runs` : "No runs yet"}>Each message to an agent starts a run.<//>`} />`;
}

export function RunsPage() {
  useTitle("Runs");
  return html`<div class="page"><h1>Runs</h1><${Runs} /></div>`;
}
