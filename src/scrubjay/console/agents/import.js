// Importing an agent file: a preview first, and nothing stored until it is accepted.
import { upload } from "../lib/api.js";
import { count } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { chatLink, go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { FileButton } from "../parts/button.js";
import { Field, Form } from "../parts/form.js";
import { Loading, Problem } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { counted, Inventory, named } from "./inventory.js";

needStyles("admin");

const send = (file, fields) => upload("agents/import", file, null, { append_copy_suffix: false, ...fields });

const contents = (preview) => [
  ...preview.agents.map(({ name, model }) => `The agent ${name}${model ? `, with ${model}` : ""}`),
  named("Memory blocks", preview.blocks),
  counted(preview.messages, "message", ` in ${count(preview.conversations, "conversation")}`),
  counted(preview.passages, "archival passage"),
  counted(preview.facts, "fact"),
  preview.users > 0 && `What it knows of ${count(preview.users, "user")}`,
  named("Python tools, which run in the sandbox", preview.tools),
  named("MCP servers", preview.mcp_servers),
  named(`Folders, with ${count(preview.files, "file")}`, preview.folders),
];

function Preview({ file, preview, warnings, close }) {
  const models = useGet("models/", {}, { on: ["config"] }).data ?? [];
  const taken = preview.agents.filter((agent) => agent.name_taken);
  async function store(fields) {
    const mapped = preview.missing_models.map((handle, index) => [handle, fields[`model${index}`]]);
    const { agent_ids: ids } = await send(file, {
      append_copy_suffix: taken.length > 0,
      trust: Boolean(fields.trust),
      model_map: JSON.stringify(Object.fromEntries(mapped.filter(([, other]) => other))),
    });
    toast(`Imported ${count(ids.length, "agent")}.`);
    close();
    if (ids.length) go(chatLink(ids[0]));
  }
  const conflicts = taken.map(({ name }) => `An agent is named ${name} already, so this one becomes ${name}_copy.`);
  return html`<${Form} action="Import" guard=${false} onSubmit=${store} onCancel=${close}>
    <${Inventory} title="${file.name} brings" items=${contents(preview)} />
    <${Inventory} title="Before you import" look="warn" items=${[...conflicts, ...warnings]} />
    ${preview.missing_models.map(
      (
        handle,
        index,
      ) => html`<${Field} as="select" name="model${index}" label="In place of ${handle}" hint="This server doesn't have that model.">
      ${models.map((model) => html`<option key=${model.handle} value=${model.handle} selected=${model.is_default}>${model.handle}</option>`)}
      <option key="" value="">Keep it, and add its provider later</option>
    <//>`,
    )}
    <${Inventory} title="The file asks to" look="bad" items=${preview.risks} />
    ${preview.risks.length > 0 && html`<label class="check"><input type="checkbox" name="trust" required />I trust its author with that</label>`}
  <//>`;
}

export function ImportAgents({ close }) {
  const [{ file, result, error }, setState] = useState({});
  async function read([chosen]) {
    setState({ file: chosen });
    await send(chosen, { preview: true }).then(
      (found) => setState({ file: chosen, result: found }),
      (failure) => setState({ error: failure }),
    );
  }
  if (result) return html`<${Preview} file=${file} ...${result} close=${close} />`;
  return html`<div class="stack">
    <p>Choose an agent file (.af) from Scrubjay or Letta. You see what it holds before anything is stored.</p>
    <${Problem} error=${error} />
    ${file && html`<${Loading} />`}
    <div class="row end"><${FileButton} look="primary" onFiles=${read}>Choose a file<//></div>
  </div>`;
}
