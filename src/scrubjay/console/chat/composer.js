import { bytes, clipped } from "../lib/format.js";
import { useObserved } from "../lib/observable.js";
import { html, useEffect, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, FileButton } from "../parts/button.js";
import { Problem } from "../parts/states.js";

const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

export function Composer({ session, name, waiting, children }) {
  const { draft } = session;
  const { running, window } = session.value;
  const { text, files, sending, error } = useObserved(draft);
  const box = useRef();
  const written = Boolean(text.trim() || files.length);
  const ready = window && written && !waiting && !sending;
  const focusBox = () => void (hasKeyboard() && box.current.focus());
  useEffect(() => {
    focusBox();
    draft.shown = true;
    return () => {
      draft.shown = false;
    };
  }, [draft]);
  // An answered request goes away, with the button that had the focus.
  useEffect(() => void (!waiting && document.activeElement === document.body && focusBox()), [waiting]);
  useLayoutEffect(() => {
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  function send() {
    const now = draft.value; // two keys can come before one redraw
    if (!window || waiting || now.sending || !(now.text.trim() || now.files.length)) return;
    draft.send();
    if (window.newer) session.showLatest().catch(() => {}); // the message's own failure is the one to show
  }

  /** Text that is copied from an office program comes with a picture of itself. */
  function onPaste(event) {
    const { files: pasted, types } = event.clipboardData;
    if (!pasted.length || types.includes("text/rtf")) return;
    event.preventDefault();
    draft.attach([...pasted]);
  }

  // These buttons go away once they are pressed, which would leave the keyboard nowhere.
  const pressing = (action) => () => {
    focusBox();
    return action();
  };

  function onKeyDown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard()) return;
    event.preventDefault();
    send();
  }

  const chosen = (file) =>
    html`<${Button} key=${file.id} icon="close" look="small" label="Remove ${file.name}" onClick=${pressing(() => draft.remove(file))}>
      <span class="clip">${file.name}</span><small>${bytes(file.size)}</small>
    <//>`;
  const stoppable = running || waiting;
  const hint = waiting ? "Answer above first" : `${running ? "Steer" : "Message"} ${clipped(name, 20)}`;
  return html`<div class="column composing">
    <${Problem} error=${error} />
    ${files.length > 0 && html`<div class="chosen-files">${files.map(chosen)}</div>`}
    <div class="composer">
      <${FileButton} icon="add" look="quiet" label="Attach files" multiple onFiles=${draft.attach} />
      <textarea ref=${box} rows="1" dir="auto" aria-label="Message" aria-describedby="speaking-as" value=${text} placeholder=${hint}
        onKeyDown=${onKeyDown} onPaste=${onPaste} onInput=${(event) => draft.write(event.target.value)} />
      ${stoppable && html`<${Button} key="stop" icon="stop" label="Stop" onClick=${pressing(() => session.cancel())} />`}
      ${(!stoppable || (written && !waiting)) && html`<${Button} key="send" icon="send" look="primary" label="Send" disabled=${!ready} onClick=${pressing(send)} />`}
    </div>
    ${children}
  </div>`;
}
