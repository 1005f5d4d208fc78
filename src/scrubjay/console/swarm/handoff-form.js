// Adds, changes and removes handoffs: in scrubjay.toml for those that it declares, and otherwise through the API.
import { AgentField } from "../agents/field.js";
import { get, path, post, remove } from "../lib/api.js";
import { changeConfig } from "../lib/config.js";
import { useGet } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { SavedInFile } from "../parts/saved-in-file.js";
import { Loaded } from "../parts/states.js";

export const WAYS = { agent: "An agent", triage: "The first agent", back: "The previous agent" };

const addressOf = (agentId) => path`agents/${agentId}/navigation`;
const toolNamed = (target) => `navigate_to_${target.replace(/[^A-Za-z0-9_-]/gu, "_")}`.slice(0, 64);
const toolOf = (edge) => edge.name ?? (edge.kind === "back" ? "navigate_back" : toolNamed(edge.to ?? "triage"));
const agentCalled = async (name) => (await get("swarm", { agent: name })).agents[0];

/** Puts `edge` in the place of the tool `old`. Either may be missing. */
function changeInFile(table, old, edge) {
  return changeConfig((config) => {
    const [key, own] = [["agents", table, "navigation"], config.agents[table]?.navigation];
    const edges = own ?? config.defaults?.navigation ?? [];
    const index = old ? edges.findIndex((each) => toolOf(each) === old) : edges.length;
    if (index < 0) throw new Error(`${old} is no longer in scrubjay.toml.`);
    if (!own) return [[key, edges.toSpliced(index, 1, ...(edge ? [edge] : []))]];
    if (!old || !edge) return [[[...key, index], edge]];
    const changed = Object.keys(edge).filter((field) => edge[field] !== (edges[index][field] ?? null));
    return changed.map((field) => [[...key, index, field], edge[field]]);
  });
}

export const removeHandoff = (from, { source, tool }) =>
  source === "config" ? changeInFile(from.declared_as, tool, null) : remove(addressOf(from.id) + path`/${tool}`);

async function save(from, target, before, edge) {
  const to = target ? (target.declared_as ?? target.name) : null;
  const tool = toolOf({ ...edge, to });
  if (tool !== before?.name && (await get(addressOf(from.id))).some(({ name }) => name === tool))
    throw new Error(`${from.name} has the handoff ${tool} already. Edit that one, or give this one another tool name.`);
  // The file may name only what will still be there at the next start.
  const inFile = before ? before.source === "config" : from.declared_as && (!target || target.declared_as);
  if (inFile) return changeInFile(from.declared_as, before?.name, { ...edge, to });
  await post(addressOf(from.id), { ...edge, to: target?.id, kind: edge.kind ?? "agent", name: tool });
  if (before && before.name !== tool) await removeHandoff(from, { tool: before.name });
}

function Fields({ from, to, before, done }) {
  const targetName = to && (to.declared_as ?? to.name);
  const [kind, setKind] = useState(before?.kind ?? "agent");
  const [chosen, setFixed] = useState(Boolean(before?.emit_message));
  const fixed = chosen && kind !== "triage";
  // A name that follows from the target is left to follow it.
  const ownName = before && before.name !== toolOf({ kind: before.kind, to: targetName }) ? before.name : "";
  const ownDescription = before?.description === `Hand the conversation to ${targetName}.` ? "" : before?.description;
  async function submit(fields) {
    const edge = {
      kind: kind === "agent" ? null : kind,
      name: fields.name || null,
      description: fields.description || null,
      execute_message: fixed ? null : fields.text || (kind === "agent" || before?.execute_message === "" ? "" : null),
      emit_message: fixed ? fields.text : null,
      tool_output: before?.tool_output ?? null,
      flush_message: kind === "back" ? null : (before?.flush_message ?? null),
    };
    const agent = from ?? (await agentCalled(fields.from));
    const target = fields.to && (fields.to === targetName ? to : await agentCalled(fields.to));
    await save(agent, target, before, edge);
    done(agent);
  }
  const hint = `${fixed ? "It is sent with no model call." : "If empty, the agent goes on from the history."} {last_message} stands for the user's words.`;
  return html`<${Form} action=${before ? "Save" : "Add handoff"} onSubmit=${submit} onCancel=${() => done()}>
    ${before?.source === "config" && html`<${SavedInFile} what="This handoff is" />`}
    ${!from && html`<${AgentField} label="From" name="from" />`}
    <div class="pair">
      <${Field} label="Hands over to" as="select" value=${kind} onChange=${({ target }) => setKind(target.value)}>
        ${Object.entries(WAYS).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
      <//>
      ${kind === "agent" && html`<${AgentField} label="To" name="to" defaultValue=${targetName} />`}
    </div>
    <${Field} label="When" name="description" defaultValue=${ownDescription} placeholder="The customer wants money back." hint="The model reads this to decide." />
    <${Field} label="Then" as="select" value=${fixed ? "fixed" : "answer"} onChange=${({ target }) => setFixed(target.value === "fixed")}>
      <option value="answer">That agent answers at once</option>
      <option value="fixed" disabled=${kind === "triage"}>The user gets a fixed reply</option>
    <//>
    <${Field} label=${fixed ? "Reply" : "Message to that agent"} name="text" as="textarea" rows="2" required=${fixed} hint=${hint}
      defaultValue=${before?.emit_message || before?.execute_message} />
    <${Field} label="Tool name" name="name" maxlength="64" pattern="[A-Za-z0-9_\\-]+" defaultValue=${ownName} placeholder="Follows from the target" />
  <//>`;
}

/** Without a `tool`, it adds a handoff. `done` gets the agent whose handoffs were changed. */
export function HandoffForm({ from, to, tool, done }) {
  const listed = useGet(tool && addressOf(from.id));
  if (!tool) return html`<${Fields} done=${done} />`;
  const show = (edges) => {
    const before = edges.find(({ name }) => name === tool);
    if (!before) return html`<p>This handoff has been removed.</p>`;
    return html`<${Fields} from=${from} to=${to} before=${before} done=${done} />`;
  };
  return html`<${Loaded} from=${listed}>${show}<//>`;
}
