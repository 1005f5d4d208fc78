// Adds a provider, or changes one's key or address. Nothing is saved unless the provider answers.
import { post } from "../lib/api.js";
import { changeConfig } from "../lib/config.js";
import { count } from "../lib/format.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Field, Form } from "../parts/form.js";
import { toast } from "../parts/toasts.js";
import { PROVIDERS } from "../shared.js"; // written by api/console_constants.py

const OTHER = { title: "Another OpenAI-compatible address", needs: ["base_url"], takes_key: true };
const PLACES = { base_url: "Address", region: "Region", project: "Project" };

async function check(name, fields) {
  const given = Object.entries(fields).map(([key, value]) => [key, value.trim()]);
  const { key, ...table } = Object.fromEntries(given.filter(([each, value]) => value && each !== "name"));
  const found = await post("models/providers/check", { name, key, ...table });
  if (!found.ok) throw new Error(`${name}: ${found.error}`);
  return { ...found, key, table };
}

/** `provider` is one that the server has, and `table` what the config says of it. `taken` are the names in use. */
export function ProviderForm({ provider, table = {}, taken = [], close }) {
  const [chosen, setChosen] = useState(Object.keys(PROVIDERS).find((name) => !taken.includes(name)) ?? "");
  const [tested, setTested] = useState(null);
  const kind = PROVIDERS[provider?.name ?? chosen] ?? { ...OTHER, ...(provider && { needs: [] }) };
  function nameIn(fields) {
    const name = provider?.name ?? (chosen || fields.name.trim());
    if (!provider && taken.includes(name)) throw new Error(`${name} is set up already. Change it in its row.`);
    return name;
  }
  async function test({ currentTarget: { form } }) {
    if (!form.reportValidity()) return;
    const fields = Object.fromEntries(new FormData(form));
    setTested(null);
    try {
      const name = nameIn(fields);
      setTested({
        ok: true,
        text: `${name} answers, with ${count((await check(name, fields)).models.length, "chat model")}.`,
      });
    } catch (error) {
      setTested({ text: error.message });
    }
  }
  async function save(fields) {
    setTested(null);
    const name = nameIn(fields);
    const { key, key_variable: variable, ...found } = await check(name, fields);
    function plan(config) {
      const old = config.providers?.[name];
      const changes = { ...found.table, ...(key && !old?.api_key_env && { api_key_env: variable }) };
      if (!old) return [[["providers", name], changes]];
      return Object.entries(changes).map(([each, value]) => [["providers", name, each], value]);
    }
    await changeConfig(plan, key ? { [variable]: key } : {});
    toast(`${name} is saved, with ${count(found.models.length, "chat model")}.`);
    close();
  }
  // An address that is left empty stays as it is, so the password that one may hold is never shown or lost.
  const place = (key) => {
    const now = key === "base_url" ? provider?.base_url : table[key];
    return html`<${Field} key="${chosen}/${key}" label=${PLACES[key]} name=${key} type=${key === "base_url" ? "url" : "text"}
      required=${!provider && kind.needs.includes(key)} placeholder=${now ?? (key === "base_url" ? kind.base_url : "")}
      hint=${provider ? "Leave it empty to keep it." : !kind.needs.includes(key) && "Optional"} />`;
  };
  return html`<div onInput=${() => setTested(null)}><${Form} action="Save provider" onSubmit=${save} onCancel=${close}>
    ${
      !provider &&
      html`<${Field} label="Provider" as="select" value=${chosen} onChange=${({ target }) => setChosen(target.value)}>
      ${[...Object.entries(PROVIDERS), ["", OTHER]].map(([name, { title }]) => html`<option value=${name} disabled=${taken.includes(name)}>${title}</option>`)}
    <//>`
    }
    ${!provider && !chosen && html`<${Field} label="Name" name="name" required pattern="[a-z][a-z0-9_\\-]*" maxlength="64" hint="Lower-case letters and digits. Its models are NAME/MODEL." />`}
    ${
      kind.takes_key &&
      html`<${Field} key=${chosen} label="API key" name="key" type="password" autocomplete="new-password" required=${!provider && kind.needs.includes("key")}
      hint="It is stored on the server, and never shown again.${provider ? " Leave it empty to keep it." : ""}" />`
    }
    ${Object.keys(PLACES)
      .filter((key) => key === "base_url" || kind.needs.includes(key))
      .map(place)}
    <div class="row"><${Button} icon="play" onClick=${test}>Test<//><small>Lists its models, which costs no tokens.</small></div>
    ${tested && html`<p class="notice ${tested.ok ? "good" : "bad"}" role="status"><span>${tested.text}</span></p>`}
  <//></div>`;
}
