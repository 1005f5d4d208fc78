// Writing a Python tool, beside a form that runs what has been written so far.
import { get, patch, path, post } from "../lib/api.js";
import { useGet } from "../lib/loading.js";
import { go } from "../lib/route.js";
import { html, useRef, useState } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { Loaded } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { HoldersButton } from "./python.js";
import { Trial } from "./trial.js";

const EXAMPLE = `def greet(name: str) -> str:
    """Greets somebody.

    Args:
        name: Whom to greet.
    """
    return f"Hello, {name}!"
`;

const packagesOf = (tool) =>
  (tool?.pip_requirements ?? []).map(({ name, version }) => (version ? `${name}==${version}` : name)).join("\n");
const requirements = (text) => text.split("\n").flatMap((line) => (line.trim() ? { name: line.trim() } : []));

/** Enter keeps the line's indent. Tab is left alone, since the keyboard needs it to leave the field. */
function indent(event) {
  if (event.key !== "Enter" || event.isComposing || event.shiftKey) return;
  const { value, selectionStart } = event.target;
  const line = value.slice(0, selectionStart).split("\n").at(-1);
  const text = `\n${line.match(/^[ \t]*/)[0]}${line.trimEnd().endsWith(":") ? "    " : ""}`;
  if (document.execCommand("insertText", false, text)) event.preventDefault(); // unlike a new value, it can be undone
}

function Workbench({ tool }) {
  const [source, setSource] = useState(tool?.source_code ?? EXAMPLE);
  const [packages, setPackages] = useState(packagesOf(tool));
  const known = useRef(source); // the stored code that these edits began from
  async function create(fields) {
    const { name } = await post("tools/generate-schema", { code: source });
    // The API would overwrite it.
    if ((await get("tools/", { name })).length)
      throw new Error(`A tool is named ${name} already. Rename the function.`);
    const made = await post("tools/", { source_code: source, ...fields });
    go(path`#/tools/python/${made.id}`, { replace: true });
  }
  async function update(fields) {
    const address = path`tools/${tool.id}`;
    const edited = source !== known.current;
    const stored = (await get(address)).source_code;
    if (edited && stored !== known.current) {
      known.current = stored;
      throw new Error(
        "Somebody has changed this tool's code since you opened it. Save again to replace their version.",
      );
    }
    await patch(address, { ...(edited && { source_code: source }), ...fields });
    known.current = source;
  }
  async function save({ asks }) {
    await (tool ? update : create)({
      pip_requirements: requirements(packages),
      default_requires_approval: Boolean(asks),
    });
    toast("Saved.");
  }
  return html`<div class="row between"><h2 class="clip">${tool?.name ?? "New tool"}</h2>${tool && html`<${HoldersButton} tool=${tool} />`}</div>
    <div class="workbench">
      <div class="card padded"><${Form} action="Save tool" onSubmit=${save}>
        <${Field} label="Code" as="textarea" class="source" rows="16" required spellcheck=${false} autocapitalize="none" value=${source}
          onInput=${({ target }) => setSource(target.value)} onKeyDown=${indent}
          hint="The last function is the tool. Its docstring tells the model what it does. Secrets are in os.environ." />
        <${Field} label="Packages" as="textarea" rows="2" spellcheck=${false} autocapitalize="none" placeholder="Optional: one on each line, as for pip"
          value=${packages} onInput=${({ target }) => setPackages(target.value)} />
        <label class="check"><input type="checkbox" name="asks" defaultChecked=${Boolean(tool?.default_requires_approval)} />Agents that get it ask first</label>
      <//></div>
      <${Trial} source=${source} packages=${requirements(packages)} />
    </div>`;
}

export function Editor({ id }) {
  const found = useGet(id !== "new" && path`tools/${id}`);
  if (id === "new") return html`<${Workbench} />`;
  return html`<${Loaded} from=${found}>
    ${(tool) => (tool.source_code ? html`<${Workbench} tool=${tool} />` : html`<p>${tool.name} is not a Python tool, so it has no code to edit.</p>`)}
  <//>`;
}
