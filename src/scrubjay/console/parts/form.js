import { html, useId, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { useUnsaved } from "../lib/unsaved.js";
import { Button } from "./button.js";
import { Icon } from "./icon.js";
import { Problem } from "./states.js";
import { toast } from "./toasts.js";

const TYPED = "input:not([type=search]), textarea, select";

const contentOf = (form) => JSON.stringify([...form.querySelectorAll(TYPED)].map((each) => [each.value, each.checked]));

/** The browser's own check takes spaces for a value. */
function checkBlanks(form) {
  const blank = [...form.querySelectorAll(TYPED)].find(
    ({ required, name, value, disabled }) => !disabled && (required || name === "name") && /^\s+$/.test(value),
  );
  blank?.focus();
  if (blank) throw new Error(`${blank.labels[0]?.textContent ?? "This field"} can't be only spaces.`);
}

/**
 * Calls `onSubmit` with its fields by name. On a failure it shows the cause, and keeps what was typed.
 * The cause goes when `revision` changes. Leaving it with edits asks first, unless `guard` is false.
 */
export function Form({ onSubmit, onCancel, action = "Save", look = "primary", guard = true, revision, children }) {
  const [{ busy, error }, setState] = useState({});
  const [edited, setEdited] = useState(false);
  const form = useRef();
  const saved = useRef(); // the content before the first edit
  const typedSince = useRef(false); // while it was being sent
  useUnsaved(guard && edited && !busy, form);
  useLayoutEffect(() => setState((now) => (now.error ? {} : now)), [revision]);
  async function submit(event) {
    event.preventDefault();
    event.stopPropagation(); // a dialog's form may lie within another
    if (busy) return;
    const element = form.current;
    const sent = contentOf(element);
    setState({ busy: true });
    try {
      checkBlanks(element);
      await onSubmit(Object.fromEntries(new FormData(element)));
      saved.current = sent;
      setEdited(typedSince.current);
      setState({});
    } catch (error) {
      if (element.isConnected) setState({ error });
      else toast(`${action} failed. ${error.message}`, true);
    }
    typedSince.current = false;
  }
  function remember() {
    if (!edited) saved.current = contentOf(form.current);
  }
  function onInput({ target }) {
    if (target.form !== form.current || !target.matches(TYPED)) return;
    typedSince.current = Boolean(busy);
    setEdited(contentOf(form.current) !== saved.current);
  }
  function cancel() {
    setEdited(false);
    return onCancel();
  }
  return html`<form class="stack" ref=${form} onSubmit=${submit} onFocusIn=${remember} onBeforeInput=${remember} onInput=${onInput}>
    ${children}
    <${Problem} error=${error} />
    <div class="row end">
      ${onCancel && html`<${Button} onClick=${cancel}>Cancel<//>`}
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

/**
 * `options` holds [value, text] pairs. A browser changes a closed picker at each arrow key or letter. Here those keys
 * only browse: Enter chooses, and Escape or moving on puts the value back. `onChange` may be async.
 */
export function Select({ label, value, options, onChange, ...rest }) {
  const [shown, setShown] = useState(null); // what is being browsed or saved
  const byKey = useRef(false);
  async function choose(chosen) {
    const saving = { value: chosen };
    setShown(saving);
    try {
      await onChange(chosen);
    } catch (error) {
      toast(error.message, true);
    }
    setShown((now) => (now === saving ? null : now));
  }
  function change({ target }) {
    if (!byKey.current) choose(target.value);
    else setShown(target.value === String(value) ? null : { value: target.value, browsing: true });
  }
  function onKeyDown(event) {
    byKey.current = !["Enter", " ", "Alt", "F4"].includes(event.key) && !event.altKey; // those open the list
    if (!shown?.browsing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") choose(shown.value);
    else setShown(null);
  }
  function release() {
    byKey.current = false;
  }
  return html`<span class="picker">
    <select aria-label=${label} value=${shown?.value ?? value} onChange=${change} onKeyDown=${onKeyDown} onKeyUp=${release} onPointerDown=${release}
      onBlur=${() => shown?.browsing && setShown(null)} ...${rest}>
      ${options.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
    </select>
    ${shown?.browsing && html`<small role="status">Press Enter to choose</small>`}
  </span>`;
}

/** A few choices side by side, one of them pressed. */
export function Segments({ label, value, options, onChange }) {
  return html`<div class="segments" role="group" aria-label=${label}>
    ${options.map((each) => html`<button type="button" aria-pressed=${each === value} onClick=${() => onChange(each)}>${each}</button>`)}
  </div>`;
}
