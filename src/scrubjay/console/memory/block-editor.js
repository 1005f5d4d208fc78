// Edits a block. A save names the version that it merged with, so the server refuses to overwrite a newer one.
import { get, patch, path, withQuery } from "../lib/api.js";
import { number } from "../lib/format.js";
import { html, useEffect, useMemo } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { addBlock, attach } from "./attaching.js";
import { setDraft } from "./drafts.js";
import { TextEditor } from "./text-editor.js";

const recordOf = ({ value, version }) => ({ text: value, version });

function Removed({ place, block, text, onAttached, onSaved }) {
  async function putBack() {
    try {
      await attach(place.agent_id, block.source_id ?? block.id);
      onAttached();
    } catch (error) {
      if (error.status !== 404) throw error;
      // A new block's value is the owner's, so one scope's text must not become it.
      if (block.source_id || place.audience)
        throw new Error("The block was deleted. Copy your text before you cancel.");
      const { label, description, limit, scope, read_only } = block;
      await addBlock(place.agent_id, { label, description, limit, scope, read_only, value: text });
      onSaved();
    }
  }
  return html`<div class="notice warn stack tight" role="alert">
    <strong>This block was removed while you were editing</strong>
    <p>Your text stays here until you cancel.</p>
    <div class="row tight"><${Button} look="small" onClick=${putBack}>Put the block back<//><${CopyButton} text=${text} label="Copy your text" /></div>
  </div>`;
}

export function BlockEditor({ place, block, draft, removed, reload, onDone }) {
  const address = withQuery(path`blocks/${block.id}`, place);
  const stored = useMemo(() => recordOf(block), [block.version, block.value]);
  async function write(value, { version }) {
    try {
      await patch(address, { value, version });
    } catch (error) {
      if (error.status !== 404) throw error;
      reload();
      throw new Error(`Not saved yet: the block ${block.label} was removed.`);
    }
  }
  function close() {
    setDraft(place, block, null);
    onDone();
  }
  const edited = draft.text !== draft.base;
  // A draft goes with its tab, and a page can't tell closing from reloading.
  useEffect(() => {
    const warn = (event) => edited && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [edited]);
  const excess = [...draft.text].length - block.limit;
  return html`<${TextEditor} label="Value of ${block.label}" draft=${draft} onDraft=${(edit) => setDraft(place, block, edit)} stored=${stored}
    read=${() => get(address).then(recordOf)} write=${write} onSaved=${close} onCancel=${close} guard=${false}>
    ${excess > 0 && html`<small role="status">${number(excess)} over its limit of characters, so the agent can't add to it.</small>`}
    ${removed && html`<${Removed} place=${place} block=${block} text=${draft.text} onAttached=${reload} onSaved=${close} />`}
  <//>`;
}
