// Lists of things to tick, each change saved at once.
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { Field, SearchBox } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

/** A checkbox that shows the change at once, and takes it back if `onChange` fails. */
export function Toggle({ checked, onChange, children, ...rest }) {
  const [wanted, setWanted] = useState(null);
  useEffect(() => setWanted(null), [checked]);
  function change(event) {
    setWanted(event.target.checked);
    onChange(event.target.checked).catch((error) => {
      setWanted(null);
      toast(error.message, true);
    });
  }
  return html`<label class="check"><input type="checkbox" checked=${wanted ?? checked} onChange=${change} ...${rest} />${children}</label>`;
}

export const described = (name, note) =>
  html`<span class="grow"><strong class="clip">${name}</strong><small class="clip" title=${note}>${note}</small></span>`;

/** Gives a function that runs one piece of work after another, for changes that each send a whole list. */
export function useQueue() {
  const last = useRef(Promise.resolve());
  return (work) => {
    last.current = last.current.catch(() => {}).then(work);
    return last.current;
  };
}

export function Choices({ pages, empty, isChosen, onChange }) {
  return html`<${Loaded} from=${pages} empty=${empty}>
      ${(found) => html`<${Rows} rows=${found} source=${pages.url}>
        ${(each) => html`<${Toggle} checked=${isChosen(each)} onChange=${(on) => onChange(each, on).then(pages.reload)}>
          ${described(each.name, each.description)}
        <//>`}
      <//>`}
    <//>
    <${Pager} pages=${pages} />`;
}

export function AgentChoices({ include = "tags", ...props }) {
  const [typed, setTyped] = useState("");
  const query = { query_text: useSettled(typed.trim()), include_relationships: include };
  const pages = usePages("agents/", query, { size: 8, local: true, on: ["agents"] });
  return html`<div class="stack">
    <${SearchBox} label="Search agents" value=${typed} onChange=${setTyped} />
    <${Choices} pages=${pages} empty=${html`<${Empty} title="No such agent" />`} ...${props} />
  </div>`;
}

/** How the config names an agent. One that it doesn't declare could be renamed, so that one goes by its id. */
export const configName = (agent) => agent.declared_as ?? agent.id;

/** A form's choice of an agent, as the config names it. `declared` are the names of the config's own. */
export function AgentField({ declared, current, ...rest }) {
  const query = { limit: 200, order_by: "last_run_completion", include_relationships: "tags" };
  const found = useGet("agents/", query, { on: ["agents"] }).data ?? [];
  const options = new Map([current, ...declared].filter(Boolean).map((name) => [name, name]));
  for (const agent of found) options.set(configName(agent), agent.name);
  return html`<${Field} as="select" required hint=${!options.size && "Make an agent first."} ...${rest}>
    ${[...options].map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
  <//>`;
}
