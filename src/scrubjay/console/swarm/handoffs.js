import { html } from "../lib/ui.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Table } from "../parts/table.js";
import { HandoffForm, removeHandoff, WAYS } from "./handoff-form.js";

// A handoff to an agent has no `to` once that agent is deleted.
const wayOf = ({ kind }) => (kind === "agent" ? "A deleted agent" : WAYS[kind]);

export function Handoffs({ swarm, reload }) {
  const agents = new Map(swarm.agents.map((agent) => [agent.id, agent]));
  function actions(edge) {
    if (edge.source === "python") return html`<div class="row end"><small>Set in Python</small></div>`;
    const [from, to] = [agents.get(edge.from), agents.get(edge.to)];
    const name = `the handoff from ${from.name} to ${to?.name ?? wayOf(edge).toLowerCase()}`;
    const form = (close) => {
      const done = () => {
        reload();
        close();
      };
      return html`<${HandoffForm} from=${from} to=${to} tool=${edge.tool} done=${done} />`;
    };
    return html`<div class="row tight end">
      <${DialogButton} look="quiet small" icon="edit" label="Edit ${name}" title="Edit ${name}" content=${form} />
      <${ConfirmButton} look="quiet small" label="Remove ${name}" title="Remove ${name}?" action="Remove"
        warning="${from.name} loses the tool ${edge.tool}${edge.source === "config" ? ", which is taken out of scrubjay.toml" : ""}."
        onConfirm=${() => removeHandoff(from, edge).then(reload)} />
    </div>`;
  }
  const columns = {
    From: (edge) => html`<strong>${agents.get(edge.from).name}</strong>`,
    To: (edge) =>
      agents.get(edge.to)?.name ??
      html`<span class=${edge.kind === "agent" ? "badge bad" : "muted"}>${wayOf(edge)}</span>`,
    Tool: (edge) => html`<code>${edge.tool}</code>`,
    When: (edge) => edge.description,
    Actions: actions,
  };
  return html`<div class="row between baseline"><h2>Handoffs</h2>${swarm.edges.some(({ kind }) => kind !== "agent") && html`<small>A dashed arrow is a way back.</small>`}</div>
    <${Table} label="Handoffs" rows=${swarm.edges} columns=${columns} keyOf=${(edge) => `${edge.from} ${edge.tool}`} />`;
}
