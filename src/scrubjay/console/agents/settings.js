import { patch, path, remove, request, withQuery } from "../lib/api.js";
import { useGet } from "../lib/loading.js";
import { go } from "../lib/route.js";
import { html, useRef } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { toast } from "../parts/toasts.js";
import { Folders, Skills, Tools } from "./holdings.js";

// A text as each kind of field gives it back, so that one that wasn't touched doesn't pass for a change.
const inInput = (text) => text.replace(/[\r\n]+/g, " ");
const inTextarea = (text) => text.replace(/\r\n?/g, "\n");

function General({ agent, reload }) {
  const models = useGet("models/").data ?? [];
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
    await patch(path`agents/${agent.id}`, changes);
    typedIn.clear();
    reload();
    toast("Saved.");
  }
  return html`<div class="card padded" onInput=${({ target }) => typedIn.add(target.name)}><${Form} action="Save changes" onSubmit=${save}>
    <div class="pair">
      <${Field} label="Name" name="name" required defaultValue=${shown.name} />
      <${Field} label="Model" name="model" required list="models" defaultValue=${shown.model} />
    </div>
    <${Field} label="Description" name="description" as="textarea" rows="2" defaultValue=${shown.description} />
    <${Field} label="Tags" name="tags" placeholder="Separated by commas" defaultValue=${shown.tags} />
    <datalist id="models">${models.map((model) => html`<option value=${model.handle} />`)}</datalist>
    <${Field} label="Instructions" name="system" as="textarea" rows="7" defaultValue=${shown.system} />
  <//></div>`;
}

function Manage({ agent }) {
  async function download() {
    const file = await (await request("GET", path`agents/${agent.id}/export`)).blob();
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: `${agent.name}.af` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  async function erase() {
    await remove(withQuery(path`agents/${agent.id}`, { purge: true }));
    go("#/agents");
  }
  return html`<div class="card padded row between wrap">
    <div class="row"><code>${agent.id}</code><${CopyButton} text=${agent.id} label="Copy the id" /></div>
    <div class="row">
      <${Button} icon="download" onClick=${download}>Export<//>
      <${ConfirmButton} look="risky" title="Delete ${agent.name}?" onConfirm=${erase}
        warning="Its conversations go with it, and so does the memory that no other agent shares. This can't be undone.">Delete agent<//>
    </div>
  </div>`;
}

export function Settings(props) {
  const section = (title, note, Part) => html`<section class="setting" aria-label=${title}>
    <div><h2>${title}</h2><p class="muted">${note}</p></div>
    <div class="stack"><${Part} ...${props} /></div>
  </section>`;
  return html`<div class="page">
    ${section("General", "Changes apply from the next turn.", General)}
    ${section("Tools", "What it can call. “Ask first” pauses the run for your approval.", Tools)}
    ${section("Skills", "Instructions that it loads when a task calls for them.", Skills)}
    ${section("Folders", "Files that it can open and search.", Folders)}
    ${section("Manage", "An export is an agent file, without secrets.", Manage)}
  </div>`;
}
