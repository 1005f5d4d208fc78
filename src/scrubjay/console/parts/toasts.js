// Short notices of what an action did.
import { Observable, useObserved } from "../lib/observable.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

const latest = new Observable(null);

/** A failure stays until it is dismissed, since it takes longer to read. */
export function toast(text, failed = false) {
  const notice = { text, failed };
  latest.set(notice);
  if (!failed) setTimeout(() => latest.value === notice && latest.set(null), 4000);
}

export function Toasts() {
  const notice = useObserved(latest);
  return html`<div class="toasts" role="status">
    ${
      notice &&
      html`<div class="toast">
      <${Icon} name=${notice.failed ? "alert" : "check"} /><span>${notice.text}</span>
      <button type="button" aria-label="Dismiss" onClick=${() => latest.set(null)}><${Icon} name="close" /></button>
    </div>`
    }
  </div>`;
}
