import { clipped } from "../lib/format.js";
import { forTab } from "../lib/saved.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button, FileButton } from "../parts/button.js";
import { Problem } from "../parts/states.js";
import { filePart } from "./attachments.js";

// crypto.randomUUID is missing on plain HTTP.
const newOtid = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

export function Composer({ session, name, waiting }) {
  const { running, window } = session.value;
  const draftKey = `draft.${session.address()}`;
  const [text, setText] = useState(forTab.get(draftKey) ?? "");
  const [files, setFiles] = useState([]);
  const [error, setError] = useState(null);
  const box = useRef();
  const unsent = useRef();
  const ready = window && !waiting && (text.trim() || files.length);
  const focusBox = () => void (hasKeyboard() && box.current.focus());
  useEffect(focusBox, []);
  useLayoutEffect(() => {
    forTab.set(draftKey, text);
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  async function send() {
    if (!ready) return;
    // The same message again keeps its otid, in case the server got it and only the answer was lost.
    const last = unsent.current;
    const same =
      last?.text === text && last.files.length === files.length && files.every((f) => last.files.includes(f));
    const { otid } = same ? last : { otid: newOtid() };
    unsent.current = { text, files, otid };
    setText("");
    setFiles([]);
    setError(null);
    try {
      const words = text.trim() ? [{ type: "text", text }] : [];
      const content = files.length ? [...words, ...(await Promise.all(files.map(filePart)))] : text;
      await session.send({ role: "user", content, otid });
      unsent.current = null;
    } catch (failure) {
      setError(failure);
      setText((typed) => (typed ? `${text}\n${typed}` : text));
      setFiles((chosen) => [...files, ...chosen]);
    }
  }

  const attach = (more) => setFiles((chosen) => [...chosen, ...more]);

  /** For a paste or a drop. Text that is copied from an office program comes with a picture of itself. */
  function takeFiles(event) {
    const given = event.clipboardData ?? event.dataTransfer;
    if (!given.files.length || given.types.includes("text/rtf")) return;
    event.preventDefault();
    attach([...given.files]);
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
    ${
      files.length > 0 &&
      html`<div class="chosen-files">
      ${files.map(
        (file) =>
          html`<${Button} icon="close" look="small" label="Remove ${file.name}" onClick=${pressing(() => setFiles(files.filter((each) => each !== file)))}><span class="clip">${file.name}</span><//>`,
      )}
    </div>`
    }
    <div class="composer" onPaste=${takeFiles} onDrop=${takeFiles} onDragOver=${(event) => event.preventDefault()}>
      <${FileButton} icon="add" look="quiet" label="Attach files" multiple onFiles=${attach} />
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
