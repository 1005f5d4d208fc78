import { html, useId, useLayoutEffect, useState } from "../lib/ui.js";
import { Button } from "./button.js";
import { Icon } from "./icon.js";
import { Problem } from "./states.js";

/** Calls `onSubmit` with its fields by name. On a failure it shows the cause, and keeps what was typed. */
export function Form({ onSubmit, onCancel, action = "Save", look = "primary", children }) {
  const [{ busy, error }, setState] = useState({});
  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    setState({ busy: true });
    try {
      await onSubmit(Object.fromEntries(new FormData(event.currentTarget)));
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return html`<form class="stack" onSubmit=${submit}>
    ${children}
    <${Problem} error=${error} />
    <div class="row end">
      ${onCancel && html`<${Button} onClick=${onCancel}>Cancel<//>`}
      <button class="button ${look}" aria-busy=${busy}>${action}</button>
    </div>
  </form>`;
}

/** A labelled input, textarea or select. */
export function Field({ label, hint, as = "input", focused, children, ...rest }) {
  const id = useId();
  useLayoutEffect(() => void (focused && document.getElementById(id).focus()), []);
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <${as} id=${id} aria-describedby=${hint && `${id}-hint`} autocomplete="off" ...${rest}>${children}<//>
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
  </div>`;
}

export function SearchBox({ label, value, onChange }) {
  return html`<div class="search">
    <${Icon} name="search" />
    <input type="search" aria-label=${label} placeholder=${label} maxlength="500" value=${value}
      onInput=${(event) => onChange(event.target.value)} />
  </div>`;
}

/** `options` holds [value, text] pairs. */
export function Select({ label, value, options, onChange }) {
  return html`<select aria-label=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
    ${options.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
  </select>`;
}

/** A few choices side by side, one of them pressed. */
export function Segments({ label, value, options, onChange }) {
  return html`<div class="segments" role="group" aria-label=${label}>
    ${options.map((each) => html`<button type="button" aria-pressed=${each === value} onClick=${() => onChange(each)}>${each}</button>`)}
  </div>`;
}
