import { AdminOnly, useConfig } from "../lib/config.js";
import { html } from "../lib/ui.js";

/** Heads a form for something that the config file declares. `what` starts the notice for a named key. */
export function SavedInFile({ what, children }) {
  if (useConfig().admin === false) return html`<${AdminOnly} what=${what} />`;
  return html`<p class="muted">Your changes are saved in scrubjay.toml. ${children}</p>`;
}
