// One run: its figures, what is left to do, and its timeline.

import { AgentLink } from "../agents/names.js";
import { path, post } from "../lib/api.js";
import { count, dateTime, dollars, nanoseconds, number } from "../lib/format.js";
import { lazy } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { chatLink, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Facts } from "../parts/labels.js";
import { Loaded, Problem } from "../parts/states.js";
import { RunOutcome, sourceOf, userOf } from "./outcome.js";
import { Timeline } from "./timeline.js";

const PastContext = lazy(() => import("./run-context.js"), "PastContext");
const RunDeliveries = lazy(() => import("../automation/deliveries.js"), "RunDeliveries");

const notice = (icon, text) => html`<div class="notice warn"><${Icon} name=${icon} /><span>${text}</span></div>`;

function Recalled({ run }) {
  const recalled =
    useGet(path`runs/${run.id}/recalled`, {}, { revision: `${run.status} ${run.step_count}` }).data ?? [];
  return (
    recalled.length > 0 &&
    html`<h2>Recalled</h2>
    <ul class="card padded stack tight" aria-label="Recalled">
      ${recalled.map((each) => html`<li key=${each.id}><span class="badge">${each.kind}</span> ${each.text}</li>`)}
    </ul>`
  );
}

function Run({ run, reload }) {
  const { usage, agent_id: agentId } = run;
  const cached = Math.round((100 * usage.prompt_tokens_details.cached_tokens) / (usage.prompt_tokens || 1));
  const facts = {
    Agent: html`<${AgentLink} id=${agentId} conversation=${run.conversation_id} />`,
    ...(run.user_id && { User: userOf(run) }),
    Started: dateTime(run.created_at),
    From: run.parent_run_id ? html`<a href=${path`#/runs/${run.parent_run_id}`}>${sourceOf(run)}</a>` : sourceOf(run),
    Time: nanoseconds(run.total_duration_ns),
    Queued: nanoseconds(run.queued_ns),
    "First token": nanoseconds(run.ttft_ns),
    Tokens: html`${number(usage.total_tokens)} ${cached > 0 && html`<small>${cached}% of input cached</small>`}`,
    Cost: dollars(usage.cost_usd),
  };
  const cancel = () => post(path`agents/${agentId}/messages/cancel`, { run_ids: [run.id] }).then(reload);
  return html`<div class="row wrap">
      <h1>Run ${run.id.slice(-8)}</h1><${RunOutcome} run=${run} /><span class="grow" />
      ${(!run.completed_at || run.awaits_approval) && html`<${Button} icon="stop" onClick=${cancel}>Stop<//>`}
      <a class="button" href=${chatLink(agentId, run.conversation_id)}>Open the chat</a>
      <${DialogButton} wide title="This run's context" content=${() => html`<${PastContext} runId=${run.id} />`}>Run context<//>
    </div>
    <${Facts} facts=${facts} />
    <${Problem} error=${run.error} />
    ${run.awaits_approval && notice("approvals", html`A tool call waits for your answer in <a href="#/approvals">Approvals</a>.`)}
    ${run.recoveries > 0 && notice("history", `Recovered ${count(run.recoveries, "time")}: its server stopped, and it went on from its last saved step.`)}
    <${Recalled} run=${run} />
    <${Timeline} run=${run} />
    ${run.delivery_status && html`<${RunDeliveries} runId=${run.id} />`}`;
}

export function RunPage({ id }) {
  useTitle("Run");
  const found = useGet(path`runs/${id}`, {}, { on: ["runs", "deliveries"], gap: 250 });
  return html`<div class="page"><${Loaded} from=${found}>${(run) => html`<${Run} run=${run} reload=${found.reload} />`}<//></div>`;
}
