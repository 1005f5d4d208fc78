// Edits a block. A save names the version that it started from, so the server refuses to overwrite a newer one.
import { patch, path } from "../lib/api.js";
import { forTab } from "../lib/saved.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Form } from "../parts/form.js";
import { Diff, merged } from "./diff.js";

/** An edit that is under way. It outlasts a reload, a visit to another page, and a handoff. */
export const draftOf = (block) => JSON.parse(forTab.get(`draft.${block.id}`));
const keepDraft = (block, draft) => forTab.set(`draft.${block.id}`, draft && JSON.stringify(draft));

export function BlockEditor({ block, reload, onDone }) {
  const [base, setBase] = useState(() => draftOf(block)?.base ?? block);
  const [text, setText] = useState(() => draftOf(block)?.text ?? block.value);
  const box = useRef();
  useLayoutEffect(() => box.current.focus(), [base]);
  useLayoutEffect(() => keepDraft(block, text === base.value ? null : { base, text }), [base, text]);
  function close() {
    keepDraft(block, null);
    onDone();
  }
  const overtaken = block.value !== base.value;
  const both = overtaken && merged(base.value, block.value, text);

  async function save() {
    if (overtaken) throw new Error("Choose what to do with the newer edit first.");
    try {
      await patch(path`blocks/${block.id}`, { value: text, version: block.version });
    } catch (error) {
      if (error.status === 409) return reload();
      throw error;
    }
    close();
  }

  const goOnWith = (value) => () => {
    setBase(block);
    setText(value);
  };
  return html`<${Form} key=${base.version} guard=${false} onSubmit=${save} onCancel=${close}>
    <textarea ref=${box} rows="7" dir="auto" aria-label="Value of ${block.label}" value=${text} onInput=${(event) => setText(event.target.value)} />
    ${
      overtaken &&
      html`<div class="notice warn stack tight" role="alert">
      <strong>This block changed while you were editing</strong>
      <${Diff} before=${base.value} after=${block.value} />
      <div class="row wrap tight">
        ${both && html`<${Button} look="small" onClick=${goOnWith(both)}>Keep both<//>`}
        <${Button} look="small" onClick=${goOnWith(text)}>Keep mine<//>
        <${Button} look="small" onClick=${goOnWith(block.value)}>Keep theirs<//>
      </div>
    </div>`
    }
  <//>`;
}
