// What a transcript shows between messages: where a turn was cut short, and where the agent's context begins.
import { path, withQuery } from "../lib/api.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Icon } from "../parts/icon.js";

const ENDINGS = { cancelled: "Stopped", max_steps: "It reached its limit of steps" };
const RETRIED = ["api", "terminal", "embedded"];
const ADVICE = {
  auth: "Check the provider's key",
  auth_permanent: "Check the provider's key",
  billing: "Check the provider",
  model_not_found: "Check the models",
};

const isCutShort = (run) => run && (run.status === "failed" || run.stop_reason in ENDINGS);

/** The last message before the agent's context, if that begins within the window. */
function lastOutOfContext({ window, details }) {
  const inContext = new Set(details.in_context_message_ids);
  const said = window.messages.filter(
    ({ message_type: type }) => !["system_message", "summary_message"].includes(type),
  );
  const first = said.findIndex(({ id }) => inContext.has(id));
  return first >= 0 ? said[first - 1] : !window.newer && said.at(-1);
}

/** The messages, each followed by its marks. A mark stands in the list as a message of the type "mark". */
export function withMarks(messages, state) {
  const { runs, run: current, running, window } = state;
  const lastOfRun = new Map(messages.map((message) => [message.run_id, message]));
  const outOfContext = lastOutOfContext(state);
  const mark = (id, fields) => ({ id, message_type: "mark", ...fields });
  const ended = (run) => isCutShort(run) && !(running && run.id === current?.id);
  const marked = messages.flatMap((message) => {
    const run = runs.get(message.run_id);
    const after = [message];
    if (ended(run) && lastOfRun.get(run.id) === message) after.push(mark(run.id, { run }));
    // In a fork, the run is another conversation's.
    else if (message.stopped && !run) after.push(mark(message.id, { run: { stop_reason: "cancelled" } }));
    if (message === outOfContext) after.push(mark("context"));
    return after;
  });
  const unmarked = !window.newer && current?.status === "failed" && !running && !lastOfRun.has(current.id);
  return unmarked ? [...marked, mark(current.id, { run: current })] : marked;
}

function Failure({ run, model, latest, children }) {
  const kind = run.error?.kind;
  const provider = latest && kind?.startsWith("auth") ? model?.split("/")[0] : null;
  return html`<div class="notice bad failure" role=${latest ? "alert" : null}>
    <${Icon} name="alert" />
    <div class="stack tight grow">
      <span>${run.error?.message ?? "The run failed."}</span>
      <div class="row wrap">
        ${children}
        ${ADVICE[kind] && html`<a href=${withQuery("#/models", { provider })}>${ADVICE[kind]}</a>`}
        <a href=${path`#/runs/${run.id}`}>Show the run</a>
      </div>
    </div>
  </div>`;
}

/** `model` is the handle that the next turn would use, if that is known. */
export function Mark({ session, mark: { run }, model, writable }) {
  if (!run) return html`<div class="divider"><span>The messages above have left the agent's context</span></div>`;
  const { running, details, run: current } = session.value;
  const latest = !running && run.id && run.id === current?.id;
  const retried =
    latest && writable && !details.pending_approval && run.status !== "completed" && RETRIED.includes(run.entry);
  const retry = retried && html`<${Button} icon="history" look="small" onClick=${() => session.retry(run)}>Retry<//>`;
  if (run.status === "failed") return html`<${Failure} run=${run} model=${model} latest=${latest}>${retry}<//>`;
  return html`<div class="divider"><span>${ENDINGS[run.stop_reason]}</span>${retry}</div>`;
}
