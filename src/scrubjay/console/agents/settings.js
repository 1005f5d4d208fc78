import { get, patch, path } from "../lib/api.js";
import { AdminOnly, changeConfig, modelChange, useConfig } from "../lib/config.js";
import { download } from "../lib/download.js";
import { lazy } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { html, useRef } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { toast } from "../parts/toasts.js";
import { Folders, KeepsFacts, Skills, Tools } from "./holdings.js";

const DeleteAgent = lazy(() => import("./delete.js"), "DeleteAgent");

// A text as each kind of field gives it back, so that one that wasn't touched doesn't pass for a change.
const inInput = (text) => text.replace(/[\r\n]+/g, " ");
const inTextarea = (text) => text.replace(/\r\n?/g, "\n");

async function saveDeclared(agent, changes) {
  const key = ["agents", agent.declared_as];
  if (changes.model) await get("models/pull", { handle: changes.model }); // the file would take a provider that is not there
  const drifted = {};
  await changeConfig((config) => {
    const table = config.agents?.[agent.declared_as];
    if (!table) throw new Error(`scrubjay.toml no longer declares ${agent.declared_as}.`);
    return Object.entries(changes).map(([name, value]) => {
      // Where the API has changed the agent and the file is right already, saving the file changes nothing.
      if (JSON.stringify(table[name]?.primary ?? table[name]) === JSON.stringify(value)) drifted[name] = value;
      return name === "model" ? modelChange(table, key, value) : [[...key, name], value];
    });
  });
  if (Object.keys(drifted).length) await patch(path`agents/${agent.id}`, drifted);
}

function General({ agent, reload, locked }) {
  const models = useGet("models/", {}, { on: ["config"] }).data ?? [];
  const shown = {
    name: inInput(agent.name),
    description: inTextarea(agent.description ?? ""),
    model: agent.model ?? "",
    tags: inInput(agent.tags.join(", ")),
    system: inTextarea(agent.system),
  };
  // A field that was once typed in no longer follows the agent, so it may hold an older value than the server's.
  const typedIn = useRef(new Set()).current;
  async function save(fields) {
    // Only what changed is sent, so an agent that follows the server's defaults goes on following them.
    const changed = ([name, value]) => typedIn.has(name) && value !== shown[name];
    const changes = Object.fromEntries(Object.entries(fields).filter(changed));
    if ("tags" in changes)
      changes.tags = changes.tags
        .split(",")
        .map((tag) => tag.trim())
        .filter(Boolean);
    await (agent.declared_as ? saveDeclared(agent, changes) : patch(path`agents/${agent.id}`, changes));
    typedIn.clear();
    reload();
    toast("Saved.");
  }
  const fields = html`<div class="pair">
      <${Field} label="Name" name="name" required readOnly=${Boolean(agent.declared_as)} defaultValue=${shown.name}
        hint=${agent.declared_as && "It is the name of its table in scrubjay.toml."} />
      <${Field} label="Model" name="model" readOnly=${locked} required list="models" defaultValue=${shown.model} />
    </div>
    <${Field} label="Description" name="description" readOnly=${locked} as="textarea" rows="2" defaultValue=${shown.description} />
    <${Field} label="Tags" name="tags" readOnly=${locked} placeholder="Separated by commas" defaultValue=${shown.tags} />
    <datalist id="models">${models.map((model) => html`<option value=${model.handle} />`)}</datalist>
    <${Field} label="Instructions" name="system" readOnly=${locked} as="textarea" rows="7" defaultValue=${shown.system} />`;
  if (locked) return html`<${AdminOnly} what="This agent is" /><div class="card padded stack">${fields}</div>`;
  return html`<div class="card padded" onInput=${({ target }) => typedIn.add(target.name)}>
    <${Form} action="Save changes" onSubmit=${save}>${fields}<//>
  </div>`;
}

function Manage({ agent, admin }) {
  const save = () => download(path`agents/${agent.id}/export`, `${agent.name}.af`);
  return html`<div class="card padded row between wrap">
    <div class="row"><code>${agent.id}</code><${CopyButton} text=${agent.id} label="Copy the id" /></div>
    <div class="row">
      <${Button} icon="download" onClick=${save}>Export<//>
      <${DialogButton} icon="trash" look="risky" title="Delete ${agent.name}?"
        content=${(close) => html`<${DeleteAgent} agent=${agent} admin=${admin} close=${close} />`}>Delete agent<//>
    </div>
  </div>`;
}

export function Settings({ agent, reload }) {
  const { config, admin } = useConfig();
  const props = { agent, reload, config, admin, locked: Boolean(agent.declared_as) && admin === false };
  const section = (title, note, Part) => html`<section class="setting" aria-label=${title}>
    <div><h2>${title}</h2><p class="muted">${note}</p></div>
    <div class="stack"><${Part} ...${props} /></div>
  </section>`;
  return html`<div class="page">
    ${section("General", `Changes ${agent.declared_as ? "are saved in scrubjay.toml, and " : ""}apply from the next turn.`, General)}
    ${section("Tools", "What it can call. “Ask first” pauses the run for your approval.", Tools)}
    ${section("Skills", "Instructions that it loads when a task calls for them.", Skills)}
    ${section("Facts", "Lasting statements, taken from what people write. Finding them costs extra model calls.", KeepsFacts)}
    ${section("Folders", "Files that it can open and search.", Folders)}
    ${section("Manage", "An export is an agent file, without secrets.", Manage)}
  </div>`;
}
