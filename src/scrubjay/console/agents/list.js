import { count } from "../lib/format.js";
import { lazy } from "../lib/lazy.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { chatLink, useFilter, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { SearchBox } from "../parts/form.js";
import { Logo } from "../parts/icon.js";
import { Avatar, When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { CreateAgent } from "./create.js";

const COLUMNS = {
  Agent: (agent) => html`<a class="named" href=${chatLink(agent.id)}>
    <${Avatar} name=${agent.name} />
    <span><strong class="clip">${agent.name}</strong><small class="clip">${agent.description}</small></span>
  </a>`,
  Model: (agent) => html`<code>${agent.model}</code>`,
  Tags: (agent) =>
    agent.tags.length > 0 &&
    html`<div class="row wrap tight">
    ${agent.tags.slice(0, 4).map((tag) => html`<span class="badge">${tag}</span>`)}
    ${agent.tags.length > 4 && html`<small>+${agent.tags.length - 4}</small>`}
  </div>`,
  "Last run": (agent) => html`<${When} date=${agent.last_run_completion} otherwise="Never" />`,
};

const ImportAgents = lazy(() => import("./import.js"), "ImportAgents");

function ImportButton(props) {
  return html`<${DialogButton} icon="upload" title="Import an agent" content=${(close) => html`<${ImportAgents} close=${close} />`} ...${props} />`;
}

function Welcome() {
  return html`<div class="doorway">
    <${Logo} />
    <h1>Make your first agent</h1>
    <p class="muted">It remembers what you tell it, and you can watch and edit that memory as you talk.</p>
    <div class="card padded"><${CreateAgent} first /></div>
    <${ImportButton} look="quiet">Import an agent file<//>
  </div>`;
}

export function AgentsPage() {
  useTitle("Agents");
  const [typed, setTyped] = useFilter("search");
  const search = useSettled(typed.trim());
  const pages = usePages(
    "agents/",
    { query_text: search, include_relationships: "tags" },
    { size: 50, on: ["agents", "runs"] },
  );
  const total = useGet("agents/count", {}, { on: ["agents"] }).data;
  if (total === 0) return html`<${Welcome} />`;
  return html`<div class="page">
    <div class="row between wrap">
      <div class="row baseline"><h1>Agents</h1>${total && html`<span class="muted">${count(total, "agent")}</span>`}</div>
      <div class="row">
        <${ImportButton}>Import<//>
        <${DialogButton} icon="add" look="primary" title="New agent" content=${(close) => html`<${CreateAgent} onCancel=${close} />`}>
          New agent
        <//>
      </div>
    </div>
    <${SearchBox} label="Search agents" value=${typed} onChange=${setTyped} />
    <${PagedTable} label="Agents" pages=${pages} columns=${COLUMNS}
      empty=${html`<${Empty} icon="search" title="No agent has such a name" />`} />
  </div>`;
}
