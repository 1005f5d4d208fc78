// The project's Python tools.
import { AgentChoices } from "../agents/choices.js";
import { patch, path, remove } from "../lib/api.js";
import { usePages, useSettled } from "../lib/loading.js";
import { useFilter } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { SearchBox } from "../parts/form.js";
import { Icon } from "../parts/icon.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";

export function HoldersButton({ tool, look }) {
  const choices =
    () => html`<${AgentChoices} include="tools" isChosen=${(agent) => agent.tools.some(({ id }) => id === tool.id)}
    onChange=${(agent, on) => patch(path`agents/${agent.id}/tools/${on ? "attach" : "detach"}/${tool.id}`)} />`;
  return html`<${DialogButton} look=${look} label="Agents with ${tool.name}" title="Agents with ${tool.name}" content=${choices}>Agents<//>`;
}

export function PythonTools() {
  const [typed, setTyped] = useFilter("search");
  const search = useSettled(typed.trim());
  const pages = usePages("tools/", { search, tool_types: "custom" }, { on: ["tools"] });
  const columns = {
    Tool: (tool) => html`<a class="named" href=${path`#/tools/python/${tool.id}`}>
      <span><strong class="clip">${tool.name}</strong><small class="clip">${tool.description}</small></span>
    </a>`,
    Arguments: (tool) =>
      html`<code>${Object.keys(tool.json_schema.parameters?.properties ?? {}).join(", ") || "–"}</code>`,
    Actions: (tool) => html`<div class="row tight end">
      <a class="button small" href=${path`#/tools/python/${tool.id}`} aria-label="Edit ${tool.name}">Edit</a>
      <${HoldersButton} tool=${tool} look="small" />
      <${ConfirmButton} look="small quiet" label="Delete ${tool.name}" title="Delete ${tool.name}?"
        warning="Every agent that has it loses it, and its code is gone for good." onConfirm=${() => remove(path`tools/${tool.id}`).then(pages.reload)} />
    </div>`,
  };
  const empty = search
    ? html`<${Empty} icon="search" title="No tool has such a name" />`
    : html`<${Empty} icon="tool" title="No Python tools yet">Write a function, try it, and give it to an agent. Built-in tools are in each agent's Settings.<//>`;
  return html`<div class="intro">
      <${SearchBox} label="Search tools" value=${typed} onChange=${setTyped} />
      <a class="button primary" href="#/tools/python/new"><${Icon} name="add" />New tool</a>
    </div>
    <${PagedTable} label="Python tools" pages=${pages} columns=${columns} empty=${empty} />`;
}
