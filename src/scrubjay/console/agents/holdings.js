// The tools, skills and folders that an agent holds, and whether it keeps facts. Each change is saved at once.
import { get, patch, path } from "../lib/api.js";
import { AdminOnly, changeConfig } from "../lib/config.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { SearchBox } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Rows } from "../parts/table.js";
import { Choices, described, Toggle, useQueue } from "./choices.js";

const hold = (agent, kind, id, held) => patch(path`agents/${agent.id}/${kind}/${held ? "attach" : "detach"}/${id}`);

function Held({ agent, reload, kind, held, ...props }) {
  return html`<${Choices} isChosen=${(each) => held.some(({ id }) => id === each.id)}
    onChange=${(each, on) => hold(agent, kind, each.id, on).then(reload)} ...${props} />`;
}

function ToolPicker({ agent, reload }) {
  const [typed, setTyped] = useState("");
  const pages = usePages("tools/", { search: useSettled(typed.trim()) }, { size: 8, local: true, on: ["tools"] });
  return html`<div class="stack">
    <${SearchBox} label="Search tools" value=${typed} onChange=${setTyped} />
    <${Held} agent=${agent} reload=${reload} pages=${pages} kind="tools" held=${agent.tools} empty=${html`<${Empty} title="No such tool" />`} />
  </div>`;
}

/** One of a declared agent's lists under `tools`, which it may inherit. */
function policyList(config, agent, key) {
  if (!agent.declared_as) return [];
  return config?.agents?.[agent.declared_as]?.tools?.[key] ?? config?.defaults?.tools?.[key] ?? [];
}

export function Tools({ agent, reload, config }) {
  const [added, asked] = ["add", "ask"].map((key) => policyList(config, agent, key));
  const list = (key, name, on) =>
    changeConfig((now) => {
      const others = policyList(now, agent, key).filter((each) => each !== name);
      return [[["agents", agent.declared_as, "tools", key], on ? [...others, name] : others]];
    });
  const hasRule = ({ name }) =>
    agent.tool_rules.some((rule) => rule.type === "requires_approval" && rule.tool_name === name);
  async function setAsks(tool, on) {
    if (on ? !tool.id : asked.includes(tool.name)) await list("ask", tool.name, on);
    if (tool.id) await patch(path`agents/${agent.id}/tools/approval/${tool.name}`, { requires_approval: on });
    reload();
  }
  async function drop(tool) {
    if (added.includes(tool.name)) await list("add", tool.name, false);
    if (tool.id) await hold(agent, "tools", tool.id, false);
    reload();
  }
  const granted = added.filter((name) => !agent.tools.some((tool) => tool.name === name));
  const rows = [...agent.tools, ...granted.map((name) => ({ name, description: "Added in scrubjay.toml" }))];
  return html`${
    rows.length > 0 &&
    html`<${Rows} rows=${rows} keyOf=${(tool) => tool.name}>
      ${(tool) => html`${described(tool.name, tool.description)}
        <${Toggle} aria-label="Ask first for ${tool.name}" checked=${hasRule(tool) || asked.includes(tool.name)}
          onChange=${(on) => setAsks(tool, on)}>Ask first<//>
        <${Button} icon="close" look="quiet small" label="Remove ${tool.name}" onClick=${() => drop(tool)} />`}
    <//>`
  }
    <div class="row">
      <${DialogButton} icon="add" look="small" title="Tools" content=${() => html`<${ToolPicker} agent=${agent} reload=${reload} />`}>Add tools<//>
    </div>`;
}

export function Skills({ agent, reload, locked }) {
  const all = useGet("skills", {}, { on: ["skills", "config"] });
  const own = useGet("skills", { agent: agent.id }, { on: ["skills", "config", "agents"], agent: agent.id });
  const known = [...new Map([...(all.data ?? []), ...(own.data ?? [])].map((skill) => [skill.name, skill])).values()];
  const inUse = (skills) => skills.filter((skill) => skill.eligible).map((skill) => skill.name);
  const used = inUse(own.data ?? []);
  const queue = useQueue();
  async function save(name, on) {
    const current = () => get("skills", { agent: agent.id });
    const before = inUse(await current());
    // The agent's own list may name skills that can't be used just now, and those stay on it.
    const changed = (listed) => [
      ...(Array.isArray(listed) ? listed : before).filter((other) => other.toLowerCase() !== name.toLowerCase()),
      ...(on ? [name] : []),
    ];
    if (agent.declared_as) {
      const listed = (config) => config.agents?.[agent.declared_as]?.skills ?? config.defaults?.skills;
      await changeConfig((config) => [[["agents", agent.declared_as, "skills"], changed(listed(config))]]);
    } else {
      const { profile } = await get(path`agents/${agent.id}`, { include_relationships: "tags" });
      await patch(path`agents/${agent.id}`, { profile: { ...profile, skills: changed(profile?.skills) } });
    }
    const now = await current();
    own.reload();
    reload();
    if (inUse(now).includes(name) === on) return;
    const missing = now.find((skill) => skill.name === name)?.missing.join(", ");
    throw new Error(missing ? `${name} needs ${missing}.` : `${name} is off on this server. See Tools, under Skills.`);
  }
  return html`${locked && html`<${AdminOnly} what="Its skills are" />`}
    <${Loaded} from=${{ ...own, data: own.data && known }} empty=${html`<${Empty} title="No skills are installed" />`}>
    ${() => html`<${Rows} rows=${known} keyOf=${(skill) => skill.name}>
      ${(
        skill,
      ) => html`<${Toggle} checked=${used.includes(skill.name)} disabled=${locked} onChange=${(on) => queue(() => save(skill.name, on))}>
        ${described(skill.name, skill.missing.length ? `Needs ${skill.missing.join(", ")}` : skill.description)}
      <//>`}
    <//>`}
  <//>`;
}

export function KeepsFacts({ agent, reload, config, locked }) {
  const own = agent.declared_as ? config?.agents?.[agent.declared_as] : agent.profile;
  const inherits = Boolean(agent.declared_as || own?.assistant);
  const keeps = own?.facts ?? (inherits && (config?.defaults?.facts ?? true));
  async function save(facts) {
    if (agent.declared_as) return changeConfig(() => [[["agents", agent.declared_as, "facts"], facts]]);
    const { profile } = await get(path`agents/${agent.id}`, { include_relationships: "tags" });
    await patch(path`agents/${agent.id}`, { profile: { ...profile, facts } });
    reload();
  }
  if (locked) return html`<${AdminOnly} what="Whether it keeps facts is" />`;
  return html`<div class="card padded"><${Toggle} checked=${keeps} onChange=${save}>Keep facts<//></div>`;
}

export function Folders({ agent, reload }) {
  const empty = html`<div class="card"><${Empty} title="No folders yet">Upload a file beside the chat to make one.<//></div>`;
  const pages = usePages("folders/", {}, { size: 10, local: true, on: ["folders"] });
  return html`<${Held} agent=${agent} reload=${reload} pages=${pages} kind="folders" held=${agent.sources} empty=${empty} />`;
}
