// The user's messages that the history doesn't hold yet.
import { bytes } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { entriesOf } from "./entries.js";
import { Entry } from "./entry.js";

function Written({ message: { text, files } }) {
  const named = ({ name, size }) => html`<div class="attachment"><small>${name} · ${bytes(size)}</small></div>`;
  return html`<div class="bubble" dir="auto">${text}${files.map(named)}</div>`;
}

/** Just accepted, so its run's reply may already be streaming below it. */
export function Sent({ message }) {
  return html`<div class="entry user"><${Written} message=${message} /></div>`;
}

export function Queued({ message, waiting }) {
  const [entry] = entriesOf([message]);
  return html`<div class="entry user">
    <${Entry} entry=${entry} /><small>${waiting ? "Waits for the answer above" : "Waits for the agent's next step"}</small>
  </div>`;
}

export function Sending({ draft }) {
  const { sending, progress } = draft.value;
  return html`<div class="entry user">
    <${Written} message=${sending} />
    <div class="row tight sending">
      <small role="status">${progress === 1 && sending.files.length ? "Reading the files…" : "Sending…"}</small>
      ${
        sending.files.length > 0 &&
        html`<progress aria-label="Upload" value=${progress ?? 0} />
        ${progress !== 1 && html`<${Button} look="quiet small" label="Cancel sending" onClick=${draft.cancel}>Cancel<//>`}`
      }
    </div>
  </div>`;
}
