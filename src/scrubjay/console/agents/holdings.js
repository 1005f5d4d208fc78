// The tools, skills and folders that an agent holds. Each change is saved at once.
import { get, patch, path } from "../lib/api.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { SearchBox } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

/** A checkbox that shows the change at once, and takes it back if `onChange` fails. */
function Toggle({ checked, onChange, children, ...rest }) {
  const [wanted, setWanted] = useState(null);
  useEffect(() => setWanted(null), [checked]);
  function change(event) {
    setWanted(event.target.checked);
    onChange(event.target.checked).catch((error) => {
      setWanted(null);
      toast(error.message, true);
    });
  }
  return html`<label class="check"><input type="checkbox" checked=${wanted ?? checked} onChange=${change} ...${rest} />${children}</label>`;
}

const described = (name, note) =>
  html`<span class="grow"><strong class="clip">${name}</strong><small class="clip" title=${note}>${note}</small></span>`;

const hold = (agent, kind, id, held) => patch(path`agents/${agent.id}/${kind}/${held ? "attach" : "detach"}/${id}`);

function Choices({ agent, reload, pages, kind, held, empty }) {
  return html`<${Loaded} from=${pages} empty=${empty}>
      ${(found) => html`<ul class="card rows">
        ${found.map(
          (each) => html`<li key=${each.id}>
          <${Toggle} checked=${held.some(({ id }) => id === each.id)} onChange=${(on) => hold(agent, kind, each.id, on).then(reload)}>
            ${described(each.name, each.description)}
          <//>
        </li>`,
        )}
      </ul>`}
    <//>
    <${Pager} pages=${pages} />`;
}

function ToolPicker(props) {
  const [typed, setTyped] = useState("");
  const pages = usePages("tools/", { search: useSettled(typed.trim()) }, { size: 8, local: true, on: ["tools"] });
  return html`<div class="stack">
    <${SearchBox} label="Search tools" value=${typed} onChange=${setTyped} />
    <${Choices} ...${props} pages=${pages} kind="tools" held=${props.agent.tools} empty=${html`<${Empty} title="No such tool" />`} />
  </div>`;
}

export function Tools({ agent, reload }) {
  const asks = (tool) =>
    agent.tool_rules.some((rule) => rule.type === "requires_approval" && rule.tool_name === tool.name);
  const setAsks = (tool, on) =>
    patch(path`agents/${agent.id}/tools/approval/${tool.name}`, { requires_approval: on }).then(reload);
  return html`<ul class="card rows">
    ${agent.tools.map(
      (tool) => html`<li key=${tool.id}>
      ${described(tool.name, tool.description)}
      <${Toggle} aria-label="Ask first for ${tool.name}" checked=${asks(tool)} onChange=${(on) => setAsks(tool, on)}>Ask first<//>
      <${Button} icon="close" look="quiet small" label="Remove ${tool.name}" onClick=${() => hold(agent, "tools", tool.id, false).then(reload)} />
    </li>`,
    )}
    <li>
      <${DialogButton} icon="add" look="small" title="Tools" content=${() => html`<${ToolPicker} agent=${agent} reload=${reload} />`}>Add tools<//>
    </li>
  </ul>`;
}

export function Skills({ agent, reload }) {
  const all = useGet("skills");
  const own = useGet("skills", { agent: agent.id });
  const known = [...new Map([...(all.data ?? []), ...(own.data ?? [])].map((skill) => [skill.name, skill])).values()];
  const inUse = (skills) => skills.filter((skill) => skill.eligible).map((skill) => skill.name);
  const used = inUse(own.data ?? []);
  const saving = useRef(Promise.resolve());
  async function save(name, on) {
    const current = () => get("skills", { agent: agent.id });
    const { profile } = await get(path`agents/${agent.id}`, { include_relationships: "tags" });
    // The agent's own list may name skills that can't be used just now, and those stay on it.
    const listed = Array.isArray(profile?.skills) ? profile.skills : inUse(await current());
    const skills = [...listed.filter((other) => other.toLowerCase() !== name.toLowerCase()), ...(on ? [name] : [])];
    await patch(path`agents/${agent.id}`, { profile: { ...profile, skills } });
    const now = await current();
    own.reload();
    reload();
    if (inUse(now).includes(name) === on) return;
    const missing = now.find((skill) => skill.name === name)?.missing.join(", ");
    throw new Error(missing ? `${name} needs ${missing}.` : "scrubjay.toml decides this. Change it there.");
  }
  // One at a time, since each change sends the whole list.
  function use(name, on) {
    saving.current = saving.current.catch(() => {}).then(() => save(name, on));
    return saving.current;
  }
  return html`<${Loaded} from=${{ ...own, data: own.data && known }} empty=${html`<${Empty} title="No skills are installed" />`}>
    ${() => html`<ul class="card rows">
      ${known.map(
        (skill) => html`<li key=${skill.name}>
        <${Toggle} checked=${used.includes(skill.name)} onChange=${(on) => use(skill.name, on)}>
          ${described(skill.name, skill.missing.length ? `Needs ${skill.missing.join(", ")}` : skill.description)}
        <//>
      </li>`,
      )}
    </ul>`}
  <//>`;
}

export function Folders(props) {
  const empty = html`<div class="card"><${Empty} title="No folders yet">Upload a file beside the chat to make one.<//></div>`;
  return html`<${Choices} ...${props} pages=${usePages("folders/", {}, { size: 10, on: ["folders"] })} kind="folders" held=${props.agent.sources} empty=${empty} />`;
}
