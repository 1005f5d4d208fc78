// One model call of a run, and what came of it.
import { AgentLink } from "../agents/names.js";
import { count, nanoseconds, number, percent, words } from "../lib/format.js";
import { lazy, needStyles } from "../lib/lazy.js";
import { html } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Status } from "../parts/labels.js";

needStyles("figures");

const Prompt = lazy(() => import("./prompt.js"), "Prompt");

const startOf = (run, step) => (new Date(step.created_at) - new Date(run.created_at)) * 1e6;
export const endOf = (run, step) => startOf(run, step) + step.llm_request_ns + step.tool_execution_ns;

const warning = (text) => html`<div class="notice warn"><${Icon} name="alert" /><span>${text}</span></div>`;

function retriesOf(step) {
  const cause = ({ kind, status }) => `${words(kind).toLowerCase()}${status ? ` (${status})` : ""}`;
  return [...Map.groupBy(step.retries, (retry) => retry.model)].map(([model, retries]) => {
    const causes = [...new Set(retries.map(cause))].join(", ");
    return warning(html`<strong>${model}</strong> was tried again ${count(retries.length, "time")}, after: ${causes}`);
  });
}

/** `span` is the length of the whole run. */
export function Step({ run, step, position, span, children }) {
  const { llm_request_ns: model, tool_execution_ns: tools } = step;
  return html`<li class="step card padded stack tight">
    <div class="row wrap">
      <h3>Step ${position}</h3><code>${step.model_handle}</code>
      ${step.agent_id !== run.agent_id && html`<${AgentLink} id=${step.agent_id} />`}
      ${step.status !== "success" && html`<${Status} value=${step.status} />`}
      ${step.attempts.some((attempt) => attempt.model !== step.model_handle) && html`<span class="badge warn">Fallback</span>`}
      <span class="grow" />
      <${DialogButton} wide look="small" title="What the model was sent in step ${position}" content=${() => html`<${Prompt} stepId=${step.id} />`}>
        What the model was sent
      <//>
    </div>
    <div class="span" aria-hidden="true">
      <i style=${{ width: percent(startOf(run, step), span) }} />
      <i class="series-0" style=${{ width: percent(model, span) }} />
      ${tools > 0 && html`<i class="series-2" style=${{ width: percent(tools, span) }} />`}
    </div>
    <ul class="legend">
      <li><i class="series-0" />Model <b>${nanoseconds(model || null)}</b></li>
      ${tools > 0 && html`<li><i class="series-2" />Tools <b>${nanoseconds(tools)}</b></li>`}
      <li>Tokens in <b>${number(step.prompt_tokens)}</b></li>
      <li>Cached <b>${number(step.cached_input_tokens)}</b></li>
      <li>Out <b>${number(step.completion_tokens)}</b></li>
    </ul>
    ${retriesOf(step)}
    ${step.attempts.map((attempt) => warning(html`<strong>${attempt.model}</strong> was passed over: ${attempt.reason}`))}
    ${children}
  </li>`;
}
