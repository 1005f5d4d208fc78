import { clipped } from "../lib/format.js";
import { forTab } from "../lib/saved.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Problem } from "../parts/states.js";

// crypto.randomUUID is missing on plain HTTP.
const newOtid = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

export function Composer({ session, name, waiting }) {
  const { running, window } = session.value;
  const draftKey = `draft.${session.address()}`;
  const [text, setText] = useState(forTab.get(draftKey) ?? "");
  const [error, setError] = useState(null);
  const box = useRef();
  const unsent = useRef();
  const ready = window && !waiting && text.trim();
  const focusBox = () => void (hasKeyboard() && box.current.focus());
  useEffect(focusBox, []);
  useLayoutEffect(() => {
    forTab.set(draftKey, text);
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  async function send() {
    if (!ready) return;
    // The same text again keeps its otid, in case the server got it and only the answer was lost.
    if (unsent.current?.content !== text) unsent.current = { role: "user", content: text, otid: newOtid() };
    setText("");
    setError(null);
    try {
      await session.send(unsent.current);
      unsent.current = null;
    } catch (failure) {
      setError(failure);
      setText((typed) => (typed ? `${text}\n${typed}` : text));
    }
  }

  // Send and Stop replace each other, which would leave the keyboard nowhere.
  const pressing = (action) => () => {
    focusBox();
    return action();
  };

  function onKeyDown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard()) return;
    event.preventDefault();
    send();
  }

  return html`<div class="column composing">
    <${Problem} error=${error} />
    <div class="composer">
      <textarea ref=${box} rows="1" dir="auto" aria-label="Message" value=${text} onKeyDown=${onKeyDown}
        placeholder=${waiting ? "Answer the request above first" : `Message ${clipped(name, 20)}`} onInput=${(event) => setText(event.target.value)} />
      ${
        waiting || (running && !ready)
          ? html`<${Button} key="stop" icon="stop" label="Stop" onClick=${pressing(() => session.cancel())} />`
          : html`<${Button} key="send" icon="send" look="primary" label="Send" disabled=${!ready} onClick=${pressing(send)} />`
      }
    </div>
  </div>`;
}
