// What a run was given, or an agent's next turn would be, and where each value comes from.
import { path } from "../lib/api.js";
import { number, words } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { skillSource } from "../tools/skill-source.js";

const KEYS =
  "model fallbacks context_window model_settings workspace tools removed_tools skills hooks delivery timeout recall env".split(
    " ",
  );
const NAMES = { env: "Secrets", timeout: "Timeout (seconds)" };

function Value({ value }) {
  if (typeof value === "number") return number(value);
  if (typeof value === "boolean") return value ? "On" : "Off";
  const pair = ([key, each]) => `${key} = ${typeof each === "string" ? each : JSON.stringify(each)}`;
  const items =
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.entries(value).map(pair)
      : [value ?? []].flat();
  if (!items.length) return html`<span class="muted">None</span>`;
  return html`<div class="row wrap tight">${items.map((item) => html`<code class="chip">${item}</code>`)}</div>`;
}

function Context({ context }) {
  const values = { ...context, skills: context.skills.filter((skill) => skill.eligible).map((skill) => skill.name) };
  const settings = {
    Setting: (key) => html`<strong>${NAMES[key] ?? words(key)}</strong>`,
    Value: (key) => html`<${Value} value=${values[key]} />`,
    Origin: (key) => context.origins[key] && html`<span class="muted">${context.origins[key]}</span>`,
  };
  const files = {
    File: (file) => html`<code title=${file.path}>${file.name}</code>`,
    Status: (file) => words(file.status),
    Characters: (file) => number(file.chars),
  };
  const skills = {
    Skill: (skill) => html`<strong>${skill.name}</strong>`,
    From: (skill) => skillSource(skill.source),
    State: (skill) => (skill.eligible ? "In use" : skill.reason),
  };
  return html`${context.warnings.map((warning) => html`<div class="notice warn"><${Icon} name="alert" /><span>${warning}</span></div>`)}
    <${Table} label="Run context" rows=${KEYS} columns=${settings} />
    ${context.bootstrap_files.length > 0 && html`<h2>Workspace files</h2><${Table} label="Workspace files" rows=${context.bootstrap_files} columns=${files} />`}
    ${context.skills.length > 0 && html`<h2>Skills</h2><${Table} label="Skills" rows=${context.skills} columns=${skills} />`}`;
}

export function RunContext({ agentId, conversation, user }) {
  const found = useGet(
    path`agents/${agentId}/run-context`,
    { conversation_id: conversation, user_id: user },
    { on: ["agents", "config", "tools", "skills"] },
  );
  const show = (context) =>
    html`<div><h2>Run context</h2><p class="muted">What the next turn of ${context.agent_name}${user && ` with ${user}`} will be given, and where each value comes from.</p></div>
    <${Context} context=${context} />`;
  return html`<div class="page"><${Loaded} from=${found}>${show}<//></div>`;
}

export function PastContext({ runId }) {
  const show = (contexts) =>
    contexts.map(
      (
        context,
      ) => html`<p class="muted">What <strong>${context.agent_name}</strong> was given, and where each value came from.</p>
      <${Context} context=${context} />`,
    );
  const empty = html`<${Empty} title="No context is kept for this run">It is stored with a run's first step.<//>`;
  return html`<div class="stack"><${Loaded} from=${useGet(path`runs/${runId}/context`)} empty=${empty}>${show}<//></div>`;
}
