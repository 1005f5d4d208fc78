// Modal dialogs. The browser's own element holds the focus, and gives it back.
import { html, useId, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "./button.js";
import { Form } from "./form.js";

function Dialog({ title, wide, onClose, content }) {
  const element = useRef();
  const id = useId();
  const close = () => element.current?.close();
  useLayoutEffect(() => {
    element.current.showModal();
    element.current.querySelector("input, textarea, select")?.focus();
  }, []);
  return html`<dialog ref=${element} class=${wide ? "wide" : ""} aria-labelledby=${id} onClose=${onClose}>
    <div class="row between"><h2 id=${id}>${title}</h2><${Button} icon="close" label="Close" look="quiet" onClick=${close} /></div>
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
