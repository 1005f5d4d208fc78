import { html } from "../lib/ui.js";

/** Fields that are seldom needed. Unlike those in a Fold, they keep what was typed while they are folded away. */
export function MoreFields({ summary, open = false, children }) {
  return html`<details class="fold" open=${open}><summary>${summary}</summary><div class="stack">${children}</div></details>`;
}
