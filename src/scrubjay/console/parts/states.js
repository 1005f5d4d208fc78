// Loading, empty and failed states.
import { html } from "../lib/ui.js";
import { Button } from "./button.js";
import { Icon } from "./icon.js";

export function Problem({ error, retry }) {
  if (!error) return null;
  return html`<div class="notice bad" role="alert">
    <${Icon} name="alert" /><span>${error.message}</span>
    ${retry && html`<${Button} look="small" onClick=${retry}>Try again<//>`}
  </div>`;
}

export function Loading() {
  return html`<div class="loading" role="status" aria-label="Loading"><i /><i /><i /></div>`;
}

export function Empty({ icon, title, children }) {
  return html`<div class="empty">
    ${icon && html`<${Icon} name=${icon} />`}<strong>${title}</strong>${children && html`<div>${children}</div>`}
  </div>`;
}

/** Draws what useGet or usePages gave: `children(data)`, or `empty` for a list with nothing in it. */
export function Loaded({ from, empty, children }) {
  const { data, error, reload } = from;
  if (data === undefined) return error ? html`<${Problem} error=${error} retry=${reload} />` : html`<${Loading} />`;
  return html`<${Problem} error=${error} retry=${reload} />${empty && !data?.length ? empty : children(data)}`;
}
