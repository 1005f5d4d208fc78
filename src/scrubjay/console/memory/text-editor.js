// Edits a text that others may change meanwhile. Their edits are merged in, and the person settles each conflict.
import { html, useLayoutEffect, useMemo, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Form } from "../parts/form.js";
import { toast } from "../parts/toasts.js";
import { Diff } from "./diff.js";
import { conflictsOf, joined, merge, union } from "./merge.js";

const MAX_ATTEMPTS = 5;

const CHOICES = {
  "Keep mine": ({ mine }) => mine,
  "Keep theirs": ({ theirs }) => theirs,
  "Keep both": ({ theirs, mine }) => union(theirs, mine),
};

function Side({ name, lines }) {
  return html`<dt>${name}</dt><dd class="diff prose" dir="auto">${lines.length ? lines.join("\n") : html`<i class="muted">Removed</i>`}</dd>`;
}

/** Once every conflict has a choice, `onSettled` gets the whole text. */
function Conflicts({ regions, onSettled }) {
  const conflicts = conflictsOf(regions);
  const [choices, setChoices] = useState({});
  // A choice holds only for the lines that it was made about.
  const keyOf = (conflict) => JSON.stringify([conflicts.indexOf(conflict), conflict]);
  function choose(conflict, name) {
    const all = { ...choices, [keyOf(conflict)]: name };
    setChoices(all);
    if (conflicts.every((each) => all[keyOf(each)]))
      onSettled(joined(regions, (each) => CHOICES[all[keyOf(each)]](each)));
  }
  return conflicts.map(
    (conflict, index) => html`<div class="stack tight conflict" role="group" aria-label="Conflict ${index + 1}">
      <dl>
        <${Side} name="Before" lines=${conflict.base} />
        <${Side} name="Mine" lines=${conflict.mine} />
        <${Side} name="Theirs" lines=${conflict.theirs} />
      </dl>
      <div class="row wrap tight">
        ${Object.keys(CHOICES).map((name) => {
          const chosen = choices[keyOf(conflict)] === name;
          return html`<${Button} look="small ${chosen ? "primary" : ""}" aria-pressed=${chosen} onClick=${() => choose(conflict, name)}>${name}<//>`;
        })}
      </div>
    </div>`,
  );
}

/**
 * `draft` is { base, text }: the text that the edit began from, and what is in the box. `stored` is the record as last
 * heard of, with its `text`. `write(text, record, fields)` must fail with 409 unless `record` is still current, and
 * `read()` then gives the newer one.
 */
export function TextEditor({ label, draft, onDraft, stored, read, write, onSaved, children, ...form }) {
  const [reread, setReread] = useState({});
  const [saving, setSaving] = useState(false);
  const box = useRef();
  useLayoutEffect(() => box.current.focus(), [draft.base]);
  const current = reread.over === stored ? reread.record : stored;
  const regions = useMemo(() => merge(draft.base, current.text, draft.text), [draft, current.text]);

  async function writeMerged(record, fields, attempt = 1) {
    const merged = merge(draft.base, record.text, draft.text);
    if (conflictsOf(merged).length) {
      setReread({ over: stored, record });
      throw new Error("Not saved yet: it conflicted with a newer edit.");
    }
    try {
      await write(joined(merged), record, fields);
    } catch (error) {
      if (error.status !== 409 || attempt === MAX_ATTEMPTS) throw error;
      return writeMerged(await read(), fields, attempt + 1);
    }
    if (record.text !== draft.base) toast("Saved, together with the newer edit.");
    onSaved();
  }

  function save(fields) {
    setSaving(true);
    return writeMerged(current, fields).finally(() => setSaving(false));
  }

  const settle = (text) => onDraft({ base: current.text, text });
  const conflicting = conflictsOf(regions).length > 0;
  return html`<${Form} onSubmit=${save} revision=${draft.base} ...${form}>
    <textarea ref=${box} rows="6" dir="auto" aria-label=${label} readonly=${saving} value=${draft.text}
      onInput=${(event) => onDraft({ ...draft, text: event.target.value })} />
    ${
      current.text !== draft.base &&
      (conflicting
        ? html`<div class="notice warn stack tight" role="alert">
          <strong>These lines changed while you were editing them</strong>
          <${Conflicts} regions=${regions} onSettled=${settle} />
        </div>`
        : html`<div class="notice info stack tight" role="status">
          <strong>This changed while you were editing</strong>
          <${Diff} before=${draft.base} after=${current.text} />
          <p>Saving keeps both edits.</p>
        </div>`)
    }
    ${children}
  <//>`;
}
