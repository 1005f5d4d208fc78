// One run: its figures, and a timeline of its steps.

import { AgentLink } from "../agents/names.js";
import { entriesOf } from "../chat/entries.js";
import { Entry } from "../chat/entry.js";
import { path, post, withQuery } from "../lib/api.js";
import { count, dateTime, nanoseconds, number, percent } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet, usePages } from "../lib/loading.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Facts, Status } from "../parts/labels.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { outcomeOf, sourceOf } from "./list.js";
import { Prompt } from "./prompt.js";

needStyles("figures");

const since = (start, date) => (new Date(date) - new Date(start)) * 1e6;
const endOf = (run, step) => since(run.created_at, step.created_at) + step.llm_request_ns + step.tool_execution_ns;

function Step({ run, step, position, span, entries }) {
  const { llm_request_ns: model, tool_execution_ns: tools, cached_input_tokens: cached } = step;
  return html`<li class="card padded stack tight">
    <div class="row wrap">
      <h3>Step ${position}</h3><code>${step.model_handle}</code>
      ${step.agent_id !== run.agent_id && html`<${AgentLink} id=${step.agent_id} />`}
      ${step.status !== "success" && html`<${Status} value=${step.status} />`}
      ${step.attempts.length > 0 && !step.error && html`<span class="badge warn">Fallback</span>`}
      <span class="grow" />
      <${DialogButton} wide look="small" title="What the model was sent in step ${position}" content=${() => html`<${Prompt} stepId=${step.id} />`}>
        What the model was sent
      <//>
    </div>
    <div class="span" aria-hidden="true">
      <i style=${{ width: percent(since(run.created_at, step.created_at), span) }} />
      <i class="series-0" style=${{ width: percent(model, span) }} />
      ${tools > 0 && html`<i class="series-2" style=${{ width: percent(tools, span) }} />`}
    </div>
    <ul class="legend">
      <li><i class="series-0" />Model <b>${nanoseconds(model)}</b></li>
      ${tools > 0 && html`<li><i class="series-2" />Tools <b>${nanoseconds(tools)}</b></li>`}
      <li>Tokens in <b>${number(step.prompt_tokens)}</b></li>
      <li>Cached <b>${number(cached)}</b></li>
      <li>Out <b>${number(step.completion_tokens)}</b></li>
    </ul>
    ${step.attempts.map(
      (attempt) => html`<div class="notice warn">
      <${Icon} name="alert" /><span><strong>${attempt.model}</strong> was passed over: ${attempt.reason}</span>
    </div>`,
    )}
    ${entries.map((entry) => html`<${Entry} key=${entry.key} entry=${entry} />`)}
  </li>`;
}

function Recalled({ run, revision }) {
  const recalled = useGet(path`runs/${run.id}/recalled`, {}, { revision }).data ?? [];
  return (
    recalled.length > 0 &&
    html`<h2>Recalled</h2>
    <ul class="card padded stack tight" aria-label="Recalled">
      ${recalled.map((each) => html`<li key=${each.id}><span class="badge">${each.kind}</span> ${each.text}</li>`)}
    </ul>`
  );
}

function Timeline({ run }) {
  const revision = `${run.status} ${run.step_count}`;
  const pages = usePages(path`runs/${run.id}/steps`, { order: "asc" }, { size: 50, revision });
  const entries = entriesOf(useGet(path`runs/${run.id}/messages`, { limit: 2000 }, { revision }).data ?? []);
  const ofStep = (step) => entries.filter((entry) => entry.kind !== "user" && entry.message.step_id === step.id);
  const input = entries.filter((entry) => entry.kind === "user").slice(-3);
  const span = Math.max(run.total_duration_ns ?? 0, ...(pages.data ?? []).map((step) => endOf(run, step)));
  return html`${input.length > 0 && html`<h2>Input</h2>${input.map((entry) => html`<${Entry} key=${entry.key} entry=${entry} />`)}`}
    <${Recalled} run=${run} revision=${revision} />
    <h2>Steps</h2>
    <${Loaded} from=${pages} empty=${html`<${Empty} title="No step has ended" />`}>
      ${(steps) => html`<ol class="stack" aria-label="Steps">
        ${steps.map(
          (step, index) => html`<${Step} key=${step.id} run=${run} step=${step} span=${span} entries=${ofStep(step)}
          position=${(pages.number - 1) * 50 + index + 1} />`,
        )}
      </ol>`}
    <//>
    <${Pager} pages=${pages} />`;
}

function Run({ run, reload }) {
  const { usage, agent_id: agentId, conversation_id: conversation } = run;
  const facts = {
    Agent: html`<${AgentLink} id=${agentId} conversation=${conversation} />`,
    Started: dateTime(run.created_at),
    From: run.parent_run_id ? html`<a href=${path`#/runs/${run.parent_run_id}`}>${sourceOf(run)}</a>` : sourceOf(run),
    Time: nanoseconds(run.total_duration_ns),
    Queued: nanoseconds(run.queued_ns),
    "First token": nanoseconds(run.ttft_ns),
    Tokens: number(usage.total_tokens),
    "Cache hits": `${Math.round((100 * usage.prompt_tokens_details.cached_tokens) / (usage.prompt_tokens || 1))}%`,
  };
  const cancel = () => post(path`agents/${agentId}/messages/cancel`, { run_ids: [run.id] }).then(reload);
  return html`<div class="row wrap">
      <h1>Run ${run.id.slice(-8)}</h1><${Status} value=${outcomeOf(run)} /><span class="grow" />
      ${!run.completed_at && html`<${Button} icon="stop" onClick=${cancel}>Stop<//>`}
      <a class="button" href=${withQuery(path`#/agents/${agentId}/context`, { conversation })}>Run context</a>
    </div>
    <${Facts} facts=${facts} />
    <${Problem} error=${run.error} />
    ${
      run.recoveries > 0 &&
      html`<div class="notice warn">
      <${Icon} name="history" /><span>Recovered ${count(run.recoveries, "time")}: its server stopped, and it went on from its last saved step.</span>
    </div>`
    }
    <${Timeline} run=${run} />`;
}

export function RunPage({ id }) {
  useTitle("Run");
  const found = useGet(path`runs/${id}`, {}, { on: ["runs"] });
  return html`<div class="page"><${Loaded} from=${found}>${(run) => html`<${Run} run=${run} reload=${found.reload} />`}<//></div>`;
}
