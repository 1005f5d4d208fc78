// An agent's memory blocks, kept up to date.
import { patch, path, post, remove } from "../lib/api.js";
import { number, short } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { BlockEditor, draftOf } from "./block-editor.js";
import { BlockHistory } from "./block-history.js";

function Block({ block, reload }) {
  const [editing, setEditing] = useState(() => Boolean(draftOf(block)));
  const firstSeen = useRef(block.version).current;
  const card = useRef();
  function done() {
    setEditing(false);
    reload();
    card.current.querySelector("button").focus();
  }
  return html`<section class="card block" aria-label="Block ${block.label}" ref=${card}>
    <div class="row tight">
      <h3 class="clip" title=${block.description}>${block.label}</h3>
      ${block.read_only && html`<span class="badge" title="The agent can't change it">Read-only</span>`}
      <small class="grow size" title="Characters">${number([...block.value].length)} / ${short(block.limit)}</small>
      <${Button} icon="edit" look="quiet small" label="Edit ${block.label}" onClick=${() => setEditing(true)} />
      <${DialogButton} wide icon="history" look="quiet small" label="History of ${block.label}" title="History of ${block.label}"
        content=${() => html`<${BlockHistory} block=${block} onRestore=${reload} />`} />
    </div>
    ${
      editing
        ? html`<${BlockEditor} block=${block} reload=${reload} onDone=${done} />`
        : html`<div key=${block.version} class="prose value ${block.version > firstSeen ? "changed" : ""}" dir="auto" tabindex="0">
          ${block.value || html`<span class="muted">Empty</span>`}
        </div>`
    }
  </section>`;
}

/** A conversation's own copy of a block, which stands in for the agent's. */
function IsolatedBlock({ id, revision }) {
  const { data, reload } = useGet(path`blocks/${id}`, {}, { on: ["blocks"], revision });
  return data && html`<${Block} block=${data} reload=${reload} />`;
}

function NewBlock({ agentId, onDone, onCancel }) {
  async function create({ label, value, description }) {
    const block = await post("blocks/", { label, value, ...(description && { description }) });
    await patch(path`agents/${agentId}/core-memory/blocks/attach/${block.id}`).catch(async (error) => {
      await remove(path`blocks/${block.id}`);
      throw error;
    });
    onDone();
    onCancel();
  }
  return html`<${Form} action="Add block" onSubmit=${create} onCancel=${onCancel}>
    <${Field} label="Label" name="label" required />
    <${Field} label="Description" name="description" hint="Tells the agent what belongs in it." />
    <${Field} label="Value" name="value" as="textarea" rows="4" />
  <//>`;
}

export function Blocks({ agentId, isolated = [], revision }) {
  const found = useGet(
    path`agents/${agentId}/core-memory/blocks`,
    { order: "asc", limit: 500 },
    { on: ["blocks"], revision },
  );
  const adding = (close) => html`<${NewBlock} agentId=${agentId} onDone=${found.reload} onCancel=${close} />`;
  return html`
    ${
      isolated.length > 0 &&
      html`<small>In this conversation only</small>
      ${isolated.map((id) => html`<${IsolatedBlock} key=${id} id=${id} revision=${revision} />`)}
      <small>Everywhere else</small>`
    }
    <${Loaded} from=${found} empty=${html`<${Empty} title="No blocks">A block is text that the agent always sees, and can edit.<//>`}>
      ${(blocks) => blocks.map((block) => html`<${Block} key=${block.id} block=${block} reload=${found.reload} />`)}
    <//>
    <${DialogButton} icon="add" look="quiet" title="New block" content=${adding}>New block<//>`;
}
