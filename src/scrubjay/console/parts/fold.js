import { html, useState } from "../lib/ui.js";

/** Folded away until it is opened, and not drawn until then. */
export function Fold({ summary, look = "", open = false, children }) {
  const [shown, setShown] = useState(open);
  return html`<details class="fold ${look}" open=${shown} onToggle=${(event) => setShown(event.target.open)}>
    <summary>${summary}</summary>
    ${shown && html`<div class="stack tight">${children}</div>`}
  </details>`;
}

export function Code({ text }) {
  return html`<pre class="code" tabindex="0">${text}</pre>`;
}
