// The dialogs that add a block, change its settings, and remove it.
import { get, patch, path, remove } from "../lib/api.js";
import { useConfig } from "../lib/config.js";
import { clipped } from "../lib/format.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Fold } from "../parts/fold.js";
import { Field, Form, SearchBox } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { addBlock, attach } from "./attaching.js";
import { tablesDeclaring, undeclare } from "./declared-blocks.js";

const SCOPES = { user: "Each user has their own value", agent: "All users read the same value" };
const SETTINGS = ["label", "description", "limit", "scope", "read_only"];

const listed = new Intl.ListFormat("en");
const settingOf = (block, name) => block[name] ?? "";

/** What becomes of the file, whose `tables` list the block. */
function InFile({ tables, children }) {
  if (!tables.length) return null;
  const shared = tables.some(([section]) => section === "defaults");
  return html`<small>${children}${shared && " It leaves [defaults]: other agents keep their blocks, but new ones get none."}</small>`;
}

function ScopeField({ value, onChange, hint }) {
  return html`<${Field} label="Scope" name="scope" as="select" value=${value} onInput=${(event) => onChange(event.target.value)} hint=${hint}>
    ${Object.entries(SCOPES).map(([scope, text]) => html`<option value=${scope}>${text}</option>`)}
  <//>`;
}

function ExistingBlocks({ agentId, held, onDone }) {
  const [typed, setTyped] = useState("");
  const query = { label_search: useSettled(typed.trim()), order: "desc" };
  const pages = usePages("blocks/", query, { size: 5, local: true, on: ["blocks"] });
  return html`<${SearchBox} label="Search labels" value=${typed} onChange=${setTyped} />
    <${Loaded} from=${pages} empty=${html`<${Empty} title="No block has such a label" />`}>
      ${(blocks) => html`<${Rows} label="Existing blocks" rows=${blocks} source=${pages.url}>
        ${({ id, label, value }) => html`
          <span class="grow"><strong class="clip">${label}</strong><small class="clip">${clipped(value, 200) || "Empty"}</small></span>
          ${
            held.some((block) => (block.source_id ?? block.id) === id)
              ? html`<span class="badge">Attached</span>`
              : html`<${Button} look="small" label="Attach ${label}" onClick=${() => attach(agentId, id).then(onDone)}>Attach<//>`
          }`}
      <//>`}
    <//>
    <${Pager} pages=${pages} />`;
}

export function NewBlock({ agentId, held, onDone, onCancel }) {
  const [scope, setScope] = useState("user");
  const create = ({ label, value, description }) =>
    addBlock(agentId, { label: label.trim(), value, scope, ...(description && { description }) }).then(onDone);
  return html`<div class="stack">
    <${Form} action="Add block" onSubmit=${create} onCancel=${onCancel}>
      <${Field} label="Label" name="label" required maxlength="500" />
      <${Field} label="Description" name="description" hint="Tells the agent what belongs in it." />
      <${Field} label="Value" name="value" as="textarea" rows="4" dir="auto" />
      <${ScopeField} value=${scope} onChange=${setScope} hint=${scope === "user" ? "This value is yours. Other people's start empty." : "Everybody who talks to the agent can learn this text."} />
    <//>
    <${Fold} summary="Or attach an existing block"><${ExistingBlocks} agentId=${agentId} held=${held} onDone=${onDone} /><//>
  </div>`;
}

function SettingsForm({ block, holders, config, others, onDone, onCancel }) {
  const opened = useRef(block).current; // later changes must not overwrite what is being typed
  const seen = useRef(block);
  const [scope, setScope] = useState(opened.scope);
  const tables = tablesDeclaring(config, holders, opened.label);
  async function save(fields) {
    const wanted = {
      ...fields,
      label: fields.label.trim(),
      limit: Number(fields.limit),
      read_only: "read_only" in fields,
    };
    const changed = SETTINGS.filter((name) => wanted[name] !== settingOf(opened, name));
    const current = await get(path`blocks/${block.id}`);
    const clash = changed.find(
      (name) => ![settingOf(seen.current, name), wanted[name]].includes(settingOf(current, name)),
    );
    seen.current = current;
    if (clash)
      throw new Error(
        `Its ${clash.replace("_", "-")} was just changed to “${settingOf(current, clash)}”. Save again to replace that.`,
      );
    const changes = Object.fromEntries(changed.map((name) => [name, wanted[name]]));
    await patch(path`blocks/${block.id}`, { ...changes, version: current.version });
    if (changes.label && tables.length) await undeclare(holders, opened.label, changes.label);
    onDone();
  }
  const effects = {
    agent: "Every user will read the owner's present text. Their own values are hidden, not deleted.",
    user: "The present text becomes the owner's alone.",
  };
  return html`<${Form} onSubmit=${save} onCancel=${onCancel}>
    <${Field} label="Label" name="label" required maxlength="500" defaultValue=${opened.label} />
    <${Field} label="Description" name="description" as="textarea" rows="2" defaultValue=${opened.description ?? ""} hint="Tells the agent what belongs in it." />
    <${Field} label="Limit" name="limit" type="number" required min="0" step="1" defaultValue=${opened.limit} hint="How many characters the agent may fill it to." />
    <${ScopeField} value=${scope} onChange=${setScope} hint=${scope !== opened.scope ? effects[scope] : null} />
    <label class="check"><input type="checkbox" name="read_only" defaultChecked=${opened.read_only} />Read-only for the agent</label>
    ${others && html`<small>These settings also apply to ${others}.</small>`}
    <${InFile} tables=${tables}>A new label is saved in scrubjay.toml too.<//>
  <//>`;
}

function RemoveForm({ agentId, block, holders, config, others, onDone, onCancel }) {
  const [forGood, setForGood] = useState(false);
  const element = useRef();
  useEffect(() => element.current.querySelector("input").focus(), []);
  const losers = holders.filter(({ id }) => forGood || id === agentId);
  const tables = tablesDeclaring(config, losers, block.label);
  const unknown = !config && losers.some((agent) => agent.declared_as);
  async function submit() {
    if (tables.length) await undeclare(losers, block.label);
    if (forGood) await remove(path`blocks/${block.id}`);
    else await patch(path`agents/${agentId}/core-memory/blocks/detach/${block.id}`);
    toast(`${forGood ? "Deleted" : "Removed"} the block ${block.label}.`);
    onDone();
  }
  return html`<div ref=${element}><${Form} action=${forGood ? "Delete block" : "Remove block"} look="danger" guard=${false} onSubmit=${submit} onCancel=${onCancel}>
    <p>
      ${
        forGood
          ? `It goes with all its versions and every user's value of it${others ? `, also from ${others}` : ""}. This can't be undone.`
          : `The agent will no longer see it. ${others ? `It stays with ${others}, and you` : "You"} can attach it again under New block.`
      }
    </p>
    <label class="check"><input type="checkbox" checked=${forGood} onInput=${(event) => setForGood(event.target.checked)} />Delete it for good</label>
    <${InFile} tables=${tables}>It is taken out of scrubjay.toml too.<//>
    ${unknown && html`<small>If scrubjay.toml lists it, the next start adds it afresh. Only the admin key can change that file.</small>`}
  <//></div>`;
}

/** Settings belong to the agent's block, and not to one scope's value of it. */
export function BlockSettings({ agentId, blockId, onDone, onCancel }) {
  const found = useGet(path`blocks/${blockId}`);
  const holders = useGet(
    path`blocks/${blockId}/agents`,
    { include_relationships: "tags", limit: 1000 },
    { on: ["agents"] },
  );
  const { config, admin } = useConfig();
  const [removing, setRemoving] = useState(false);
  const names = holders.data?.filter(({ id }) => id !== agentId).map(({ name }) => name) ?? [];
  const others = listed.format(names.length > 4 ? [...names.slice(0, 4), "other agents"] : names);
  const draw = (block) => {
    const props = { agentId, block, holders: holders.data, config, others, onDone };
    return html`<div class="stack" hidden=${removing}>
        <${SettingsForm} ...${props} onCancel=${onCancel} />
        <div class="row parted"><${Button} icon="trash" look="risky" onClick=${() => setRemoving(true)}>Remove…<//></div>
      </div>
      ${removing && html`<${RemoveForm} ...${props} onCancel=${onCancel} />`}`;
  };
  return html`<${Loaded} from=${admin === undefined ? {} : holders}>${() => html`<${Loaded} from=${found}>${draw}<//>`}<//>`;
}
