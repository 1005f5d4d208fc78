// The server's skills, and installing more after a look at their files.
import { Inventory, named } from "../agents/inventory.js";
import { path, remove, upload } from "../lib/api.js";
import { useConfig } from "../lib/config.js";
import { words } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { FileButton } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Code, Fold } from "../parts/fold.js";
import { Field, Form } from "../parts/form.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { skillSource } from "./skill-source.js";

const send = ({ file, source }, fields) => upload("skills", file, null, { ...(source && { source }), ...fields });

function Plan({ from, plans, close }) {
  async function install(fields) {
    const chosen = plans.filter((_, index) => fields[`skill${index}`]);
    if (!chosen.length) throw new Error("Tick a skill to install.");
    const names = chosen.map(({ name }) => name);
    await send(from, { names: JSON.stringify(names), replace: chosen.some((plan) => plan.replaces) });
    toast(`Installed ${names.join(", ")}.`);
    close();
  }
  const facts = (plan) => [
    plan.replaces && "Replaces the installed skill of this name",
    named("Files", plan.files),
    named("Needs the programs", plan.programs),
    named("Gets the server's variables", plan.variables),
    plan.config_entry && `Gets the secrets of the config's entry ${plan.config_entry}`,
    named("Left out, as not plain files", plan.left_out),
  ];
  return html`<${Form} action="Install" guard=${false} onSubmit=${install} onCancel=${close}>
    <p>Agents will follow these instructions, so read them first.</p>
    ${plans.map(
      (plan, index) => html`<div class="card padded stack tight">
      <label class="check"><input type="checkbox" name="skill${index}" defaultChecked /><strong class="clip">${plan.name}</strong></label>
      <p class="muted">${plan.description}</p>
      <${Inventory} title="What ${plan.name} brings" items=${facts(plan)} />
      <${Fold} summary="Instructions"><${Code} text=${plan.body} /><//>
    </div>`,
    )}
  <//>`;
}

function Install({ close }) {
  const [{ error, ...found }, setState] = useState({});
  const look = async (from) => setState({ from, plans: await send(from, { dry_run: true }) });
  if (found.plans) return html`<${Plan} ...${found} close=${close} />`;
  return html`<${Form} action="Look at it" guard=${false} onSubmit=${({ source }) => look({ source: source.trim() })} onCancel=${close}>
    <${Field} label="Source" name="source" required spellcheck=${false} autocapitalize="none" hint="A git address, a folder's page on GitHub, or a folder on the server." />
    <div class="row wrap">
      <${FileButton} onFiles=${([file]) => look({ file }).catch((failure) => setState({ error: failure }))}>Or choose a file<//>
      <small>A zip or tar archive, or a SKILL.md</small>
    </div>
    <${Problem} error=${error} />
  <//>`;
}

function Instructions({ name }) {
  return html`<${Loaded} from=${useGet(path`skills/${name}`)}>
    ${(skill) => html`<div class="stack"><p>${skill.description}</p><${Code} text=${skill.body} /></div>`}
  <//>`;
}

export function Skills() {
  const { admin } = useConfig();
  const skills = useGet("skills", {}, { on: ["skills", "config"] });
  const columns = {
    Skill: (skill) =>
      html`<strong class="clip">${skill.name}</strong><small class="clip" title=${skill.description}>${skill.description}</small>`,
    From: (skill) => skillSource(skill.source),
    State: (skill) =>
      skill.eligible
        ? html`<span class="badge good">Ready</span>`
        : html`<span class="badge warn">Off</span><small class="cause">${skill.missing.length ? `Needs ${skill.missing.join(", ")}` : (skill.warnings[0] ?? words(skill.reason))}</small>`,
    Actions: ({ name, source }) => html`<div class="row tight end">
      <${DialogButton} wide look="small" label="Read ${name}" title=${name} content=${() => html`<${Instructions} name=${name} />`}>Read<//>
      ${
        admin &&
        source === "managed" &&
        html`<${ConfirmButton} look="small quiet" label="Remove ${name}" action="Remove" title="Remove ${name}?"
        warning="Its files are deleted, and every agent loses it." onConfirm=${() => remove(path`skills/${name}`).then(skills.reload)} />`
      }
    </div>`,
  };
  return html`<div class="intro">
      <p class="muted">Instructions that an agent loads when a task calls for them. ${admin === false && "All projects share them, so only the admin key can install one."}</p>
      ${admin && html`<${DialogButton} icon="add" look="primary" title="Install skills" content=${(close) => html`<${Install} close=${close} />`}>Install skills<//>`}
    </div>
    <${Loaded} from=${skills} empty=${html`<${Empty} icon="file" title="No skills yet" />`}>
      ${(rows) => html`<${Table} label="Skills" rows=${rows} keyOf=${(row) => row.name} columns=${columns} />`}
    <//>`;
}
