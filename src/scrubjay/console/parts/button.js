import { html, useState } from "../lib/ui.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

/**
 * `onClick` may be async: the button takes no second click until it ends, and its failure is shown.
 * With a `label` and no children, it is an icon alone.
 */
export function Button({ icon, label, look = "", onClick, children, ...rest }) {
  const [busy, setBusy] = useState(false);
  async function click(event) {
    if (busy || !onClick) return;
    setBusy(true);
    try {
      await onClick(event);
    } catch (error) {
      toast(error.message, true);
    }
    setBusy(false);
  }
  return html`<button type="button" class="button ${look} ${children ? "" : "square"}" aria-label=${label}
    title=${children ? null : label} aria-busy=${busy} onClick=${click} ...${rest}>
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </button>`;
}

/** Opens the system's file picker, and calls `onFiles` with the choice. */
export function FileButton({ onFiles, multiple = false, accept = "", ...rest }) {
  const pick = () =>
    new Promise((resolve) => {
      const input = Object.assign(document.createElement("input"), { type: "file", multiple, accept });
      input.onchange = () => resolve(onFiles([...input.files]));
      input.oncancel = resolve;
      input.click();
    });
  return html`<${Button} icon="upload" onClick=${pick} ...${rest} />`;
}

export function CopyButton({ text, label = "Copy" }) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  // Browsers offer the clipboard only to pages on HTTPS or loopback.
  return navigator.clipboard && html`<${Button} icon="copy" look="quiet small" label=${label} onClick=${copy} />`;
}
