// An agent's memory blocks as one scope has them, kept up to date.
import { path, remove } from "../lib/api.js";
import { number, short } from "../lib/format.js";
import { lazy, needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { useObserved } from "../lib/observable.js";
import { html, useRef } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Empty, Loaded } from "../parts/states.js";
import { drafts, isAt, setDraft } from "./drafts.js";

needStyles("memory");

const BlockEditor = lazy(() => import("./block-editor.js"), "BlockEditor");
const BlockHistory = lazy(() => import("./block-history.js"), "BlockHistory");
const BlockSettings = lazy(() => import("./block-forms.js"), "BlockSettings");
const NewBlock = lazy(() => import("./block-forms.js"), "NewBlock");

const andClose = (reload, close) => () => {
  reload();
  close();
};

function Badge({ block, audience }) {
  if (block.scope === "agent" && (audience || !block.read_only))
    return html`<span class="badge" title="All users read the same value">Shared</span>`;
  return block.read_only && html`<span class="badge" title="The agent can't change it">Read-only</span>`;
}

/** The owner sets a block up for everybody. One that an agent made for a user is that user's alone, and can just go. */
function Management({ place, block, reload }) {
  const { label, source_id: sourceId } = block;
  if (!place.agent_id || (place.audience && sourceId)) return null;
  if (place.audience)
    return html`<${ConfirmButton} look="quiet small" label="Delete ${label}" title="Delete ${label}?"
      warning="It goes with all its versions. This can't be undone." onConfirm=${() => remove(path`blocks/${block.id}`).then(reload)} />`;
  const settings = (close) =>
    html`<${BlockSettings} agentId=${place.agent_id} blockId=${sourceId ?? block.id} onDone=${andClose(reload, close)} onCancel=${close} />`;
  return html`<${DialogButton} icon="more" look="quiet small" label="Settings of ${label}" title="Settings of ${label}" content=${settings} />`;
}

/** `place` is the query that reaches the block. */
export function Block({ place, block, removed, reload }) {
  const draft = useObserved(drafts).find((each) => isAt(place)(each) && each.block.id === block.id);
  const firstSeen = useRef(block.version).current;
  const card = useRef();
  const edit = () => draft || setDraft(place, block, { base: block.value, text: block.value });
  function done() {
    reload();
    card.current?.querySelector("button")?.focus();
  }
  // What is typed about one user must not end up in a block that all of them read.
  const fixed = removed || (place.audience && block.scope === "agent");
  return html`<section class="card block" aria-label="Block ${block.label}" ref=${card}>
    <div class="row tight">
      <h3 class="clip" title=${block.description}>${block.label}</h3>
      <small class="grow size" title="Characters">${number([...block.value].length)} / ${short(block.limit)}</small>
      ${
        !fixed &&
        html`<${Button} icon="edit" look="quiet small" label="Edit ${block.label}" onClick=${edit} />
        <${DialogButton} wide icon="history" look="quiet small" label="History of ${block.label}" title="History of ${block.label}"
          content=${() => html`<${BlockHistory} block=${block} reload=${reload} />`} />
        <${Management} place=${place} block=${block} reload=${reload} />`
      }
    </div>
    ${
      draft
        ? html`<${BlockEditor} place=${place} block=${block} draft=${draft} removed=${removed} reload=${reload} onDone=${done} />`
        : html`<div key=${block.version} class="prose value ${block.version > firstSeen ? "changed" : ""}" dir="auto" tabindex="0">
          ${block.value || html`<span class="muted">Empty</span>`}
        </div>`
    }
    <${Badge} block=${block} audience=${place.audience} />
  </section>`;
}

/** A conversation's own copy of a block, which stands in for the agent's. */
function IsolatedBlock({ id, whose }) {
  const { data, reload } = useGet(path`blocks/${id}`, {}, { on: ["blocks"] });
  return data && html`<${Block} place=${{ audience: whose }} block=${{ ...data, scope: "user" }} reload=${reload} />`;
}

/** `ownerId` is the agent that the conversations were opened with, and `whose` their audience, or null for the owner. */
export function Blocks({ agentId, ownerId, whose = null, isolated = [], after }) {
  const scope = { scope_agent_id: ownerId, audience: whose };
  const place = { agent_id: agentId, ...scope };
  const found = useGet(
    path`agents/${agentId}/core-memory/blocks`,
    { ...scope, order: "asc", limit: 500 },
    { on: ["blocks"] },
  );
  const held = found.data ?? [];
  const removed = useObserved(drafts)
    .filter((draft) => isAt(place)(draft) && !held.some(({ id }) => id === draft.block.id))
    .map((draft) => draft.block);
  const adding = (close) =>
    html`<${NewBlock} agentId=${agentId} held=${held} onDone=${andClose(found.reload, close)} onCancel=${close} />`;
  return html`
    ${
      isolated.length > 0 &&
      html`<small>In this conversation only</small>
      ${isolated.map((id) => html`<${IsolatedBlock} key=${id} id=${id} whose=${whose} />`)}
      <small>Everywhere else</small>`
    }
    <${Loaded} from=${{ ...found, data: found.data && [...removed, ...held] }}
      empty=${html`<${Empty} title="No blocks">A block is text that the agent always sees, and can edit.<//>`}>
      ${(blocks) => blocks.map((block) => html`<${Block} key=${block.id} place=${place} block=${block} removed=${removed.includes(block)} reload=${found.reload} />`)}
    <//>
    ${found.data && after?.(held)}
    ${!whose && html`<${DialogButton} icon="add" look="quiet" title="New block" content=${adding}>New block<//>`}`;
}
