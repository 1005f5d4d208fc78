import { useGet, useSettled } from "../lib/loading.js";
import { html, useId, useState } from "../lib/ui.js";
import { Field } from "../parts/form.js";

/** Takes an agent's name or id, and suggests names as one types. */
export function AgentField({ label = "Agent", name = "agent", ...rest }) {
  const [typed, setTyped] = useState("");
  const list = useId();
  const query = { query_text: useSettled(typed), limit: 20, include_relationships: "tags" };
  const agents = useGet("agents/", query, { keep: true }).data ?? [];
  return html`<${Field} label=${label} name=${name} required list=${list} placeholder="Its name or id"
      onInput=${(event) => setTyped(event.target.value)} ...${rest} />
    <datalist id=${list}>${agents.map((agent) => html`<option value=${agent.name} />`)}</datalist>`;
}
