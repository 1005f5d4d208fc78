// The passages that an agent can look up for one audience: listing, adding, editing and deleting them.
import { get, patch, path, post, remove, withQuery } from "../lib/api.js";
import { clipped } from "../lib/format.js";
import { usePages, useSettled } from "../lib/loading.js";
import { html, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Field, Form, SearchBox } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { TextEditor } from "./text-editor.js";

const PREVIEW = 400;

const tagsOf = (typed) => typed.split(",").flatMap((tag) => tag.trim() || []);

function TagsField({ typed = "" }) {
  return html`<${Field} label="Tags" name="tags" defaultValue=${typed} hint="Separated by commas." />`;
}

function NewPassage({ address, whose, onDone }) {
  // With no audience, a passage joins the knowledge base.
  const add = ({ text, tags, shared }) =>
    post(withQuery(address, { audience: shared ? null : (whose ?? "owner") }), { text, tags: tagsOf(tags) }).then(
      onDone,
    );
  return html`<${Form} action="Add memory" onSubmit=${add} onCancel=${onDone}>
    <${Field} label="Text" name="text" as="textarea" rows="6" dir="auto" required />
    <${TagsField} />
    ${!whose && html`<label class="check"><input type="checkbox" name="shared" />Let all users of this agent read it</label>`}
  <//>`;
}

function EditPassage({ address, passage, listUrl, onDone }) {
  const [draft, setDraft] = useState({ base: passage.text, text: passage.text });
  const typed = useRef(passage.tags.join(", ")).current;
  const write = (text, current, { tags }) =>
    patch(address, { text, expected_text: current.text, ...(tags !== typed && { tags: tagsOf(tags) }) });
  async function read() {
    const found = (await get(listUrl)).find(({ id }) => id === passage.id);
    if (!found)
      throw new Error("This memory has changed, and is no longer in the list. Copy your text, and open it again.");
    return found;
  }
  return html`<${TextEditor} label="Text" draft=${draft} onDraft=${setDraft} stored=${passage} read=${read} write=${write} onSaved=${onDone} onCancel=${onDone}>
    <${TagsField} typed=${typed} />
  <//>`;
}

function Passage({ address, passage, whose, pages }) {
  const [whole, setWhole] = useState(false);
  const own = withQuery(address + path`/${passage.id}`, { audience: whose });
  const name = clipped(passage.text, 40);
  const editing = (close) =>
    html`<${EditPassage} address=${own} passage=${passage} listUrl=${pages.url} onDone=${close} />`;
  return html`<p class="prose" dir="auto">${whole ? passage.text : clipped(passage.text, PREVIEW)}</p>
    <div class="row tight">
      <div class="row wrap tight grow">
        <small><${When} date=${passage.created_at} /></small>
        ${!passage.private && html`<span class="badge info" title="All users of this agent can read it">Knowledge base</span>`}
        ${passage.tags.map((tag) => html`<span class="badge">${tag}</span>`)}
        ${passage.text.length > PREVIEW && html`<${Button} look="quiet small" onClick=${() => setWhole(!whole)}>${whole ? "Show less" : "Show all"}<//>`}
      </div>
      ${
        (passage.private || !whose) &&
        html`<${DialogButton} wide icon="edit" look="quiet small" label="Edit ${name}" title="Edit memory" content=${editing} />
        <${ConfirmButton} look="quiet small" label="Delete ${name}" title="Delete this memory?"
          warning=${`“${clipped(passage.text, 200)}” goes for good. Messages that quote it stay.`} onConfirm=${() => remove(own).then(pages.reload)} />`
      }
    </div>`;
}

export function Archive({ agentId, whose }) {
  const address = path`agents/${agentId}/archival-memory`;
  const [typed, setTyped] = useState("");
  const search = useSettled(typed.trim());
  const pages = usePages(
    address,
    { order: "desc", audience: whose, search },
    { size: 10, local: true, on: ["passages"] },
  );
  const adding = (close) => html`<${NewPassage} address=${address} whose=${whose} onDone=${close} />`;
  const empty = search
    ? html`<${Empty} title="No memory has this text" />`
    : html`<${Empty} title="The archive is empty">It holds notes that are looked up when they matter, and so take no room in every prompt.<//>`;
  return html`<div class="row">
      <div class="grow"><${SearchBox} label="Filter the archive" value=${typed} onChange=${setTyped} /></div>
      <${DialogButton} wide icon="add" label="New memory" title="New memory" content=${adding} />
    </div>
    <${Loaded} from=${pages} empty=${empty}>
      ${(passages) => html`<${Rows} label="Archive" look="card rows records" rows=${passages} source=${pages.url}>
        ${(passage) => html`<${Passage} address=${address} passage=${passage} whose=${whose} pages=${pages} />`}
      <//>`}
    <//>
    <${Pager} pages=${pages} />`;
}
