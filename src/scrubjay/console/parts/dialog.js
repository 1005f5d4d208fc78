// Modal dialogs. The browser's own element holds the focus, and gives it back.
import { html, useId, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { mayLeave } from "../lib/unsaved.js";
import { Button } from "./button.js";
import { Form } from "./form.js";

/** A field that comes late, with its script or its data, gets the focus then, unless the user has moved it. */
function focusFirstField(dialog) {
  const start = document.activeElement;
  const watcher = new MutationObserver(focus);
  function focus() {
    if (document.activeElement === start) dialog.querySelector("input, textarea, select")?.focus();
    if (document.activeElement !== start) watcher.disconnect();
  }
  watcher.observe(dialog, { childList: true, subtree: true });
  focus();
  return () => watcher.disconnect();
}

function Dialog({ title, wide, onClose, content }) {
  const element = useRef();
  const id = useId();
  const close = () => element.current?.close();
  const leave = () => mayLeave(element.current) && close();
  // Escape is taken as a key, since a browser lets a page refuse only one request to close in a row.
  function onEscape(event) {
    if (event.defaultPrevented || (event.type === "keydown" && (event.key !== "Escape" || event.isComposing))) return;
    if (event.type === "cancel" && event.target !== element.current) return; // a file picker's
    event.preventDefault();
    leave();
  }
  useLayoutEffect(() => {
    element.current.showModal();
    return focusFirstField(element.current);
  }, []);
  return html`<dialog ref=${element} class=${wide ? "wide" : ""} aria-labelledby=${id} onClose=${onClose} onCancel=${onEscape} onKeyDown=${onEscape}>
    <div class="row between"><h2 id=${id}>${title}</h2><${Button} icon="close" label="Close" look="quiet" onClick=${leave} /></div>
    ${content(close)}
  </dialog>`;
}

/** A button that opens a dialog. `content(close)` draws it, only while it is open. */
export function DialogButton({ title, wide, content, ...button }) {
  const [open, setOpen] = useState(false);
  return html`<${Button} aria-haspopup="dialog" onClick=${() => setOpen(true)} ...${button} />
    ${open && html`<${Dialog} title=${title} wide=${wide} content=${content} onClose=${() => setOpen(false)} />`}`;
}

/** Asks before something that can't be undone. */
export function ConfirmButton({ warning, action = "Delete", onConfirm, ...rest }) {
  const content = (close) =>
    html`<${Form} action=${action} look="danger" onCancel=${close} onSubmit=${() => onConfirm().then(close)}>
      <p>${warning}</p>
    <//>`;
  return html`<${DialogButton} icon="trash" content=${content} ...${rest} />`;
}
