// Values that are set here and never shown again: the project's secrets, and the server's own stored keys.
import { path, remove, request } from "../lib/api.js";
import { changeConfig, useConfig } from "../lib/config.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Rows } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

/** Enter, or a paste, leaves a line break after a key. A value of several lines, such as a certificate, needs its own. */
const withoutStrayBreak = (value) => (value.trim().includes("\n") ? value : value.replace(/^\n+|\n+$/g, ""));

function SecretForm({ name, names, set, close }) {
  async function save(fields) {
    if (names.includes(fields.name)) throw new Error(`${fields.name} is set already. Replace it in its row.`);
    await set(name ?? fields.name, withoutStrayBreak(fields.value));
    toast(`${name ?? fields.name} is saved.`);
    close();
  }
  return html`<${Form} onSubmit=${save} onCancel=${close}>
    ${!name && html`<${Field} label="Name" name="name" required pattern="[A-Za-z_][A-Za-z0-9_]*" maxlength="128" autocapitalize="characters" hint="As a variable's, such as WEATHER_KEY" />`}
    <${Field} label="Value" name="value" as="textarea" class="source" rows="3" required spellcheck=${false} autocapitalize="none" hint="It is never shown again." />
  <//>`;
}

function Section({ title, note, noun, from, set, unset }) {
  const form = (name) => (close) =>
    html`<${SecretForm} name=${name} names=${from.data ?? []} set=${(...pair) => set(...pair).then(from.reload)} close=${close} />`;
  return html`<section class="stack" aria-label=${title}>
    <div class="intro">
      <div><h2>${title}</h2><p class="muted">${note}</p></div>
      <${DialogButton} icon="add" title="New ${noun}" content=${form()}>New ${noun}<//>
    </div>
    <${Loaded} from=${from} empty=${html`<div class="card"><${Empty} title="None yet" /></div>`}>
      ${(names) => html`<${Rows} rows=${names} keyOf=${(name) => name}>
        ${(name) => html`<code class="grow clip">${name}</code>
          <${DialogButton} look="small" label="Replace ${name}" title="Replace ${name}" content=${form(name)}>Replace<//>
          <${ConfirmButton} look="small quiet" label="Delete ${name}" title="Delete ${name}?" warning="Whatever needs it stops working." onConfirm=${() => unset(name).then(from.reload)} />`}
      <//>`}
    <//>
  </section>`;
}

export function Secrets() {
  const secrets = useGet("secrets/", { values: false }, { on: ["secrets"] });
  const file = useConfig();
  const store = (name, value) => changeConfig(() => [], { [name]: value });
  return html`<${Section} title="Secrets for tools" noun="secret" from=${{ ...secrets, data: secrets.data?.map(({ key }) => key) }}
      note="Every tool in this project gets them as variables, and an MCP server's token or headers can name one as {{ NAME }}."
      set=${(name, value) => request("PUT", path`secrets/${name}`, { body: { value: value.trim() } })} unset=${(name) => remove(path`secrets/${name}`)} />
    ${
      file.admin &&
      html`<${Section} title="The server's own keys" noun="stored key" from=${{ ...file, data: file.data?.stored_keys }}
      note="For providers, channels and web search (EXA_API_KEY). No tool can read them." set=${store} unset=${(name) => store(name, null)} />`
    }`;
}
