// The providers that the server calls, their models, and the default among them.
import { AdminOnly, changeConfig, modelChange, unusedKeys, useConfig } from "../lib/config.js";
import { number, short } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { useFilter, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { SearchBox } from "../parts/form.js";
import { Status } from "../parts/labels.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { PROVIDERS } from "../shared.js";
import { AddProvider } from "./add-provider.js";
import { ProviderForm } from "./provider-form.js";

needStyles("admin");

const MOST_SHOWN = 50;

function Providers({ file, fallback }) {
  const found = useGet("models/providers", {}, { on: ["config"] });
  const [opened, setOpened] = useFilter("provider");
  const tableOf = ({ name }) => file.config?.providers?.[name];
  const form = (provider, close) =>
    html`<${ProviderForm} provider=${provider} table=${tableOf(provider)} close=${close} />`;
  const keysOf = (provider) => [tableOf(provider)?.api_key_env ?? PROVIDERS[provider.name]?.key_env ?? []].flat();
  const isSaved = (provider) =>
    tableOf(provider) || keysOf(provider).some((key) => file.data.stored_keys.includes(key));
  const drop = (provider) =>
    changeConfig(
      () => [[["providers", provider.name], null]],
      unusedKeys(file.config, tableOf(provider), keysOf(provider)),
    );
  const warning = ({ name }) =>
    `Its stored key is deleted, and agents that use its models stop answering.${fallback?.startsWith(`${name}/`) ? " The default model is one of them." : ""} If the server's environment has its variables, it stays.`;
  const columns = {
    Provider: (each) => html`<strong>${each.name}</strong><small class="clip">${each.base_url}</small>`,
    State: (each) =>
      html`<${Status} value=${each.ok ? "connected" : "error"} /><small class="cause">${each.error}</small>`,
    Models: (each) => number(each.models),
    ...(file.config && {
      Actions: (each) => html`<div class="row tight end">
        <${DialogButton} look="quiet small" icon="edit" label="Edit ${each.name}" title="Edit ${each.name}" content=${(close) => form(each, close)} />
        ${isSaved(each) && html`<${ConfirmButton} look="small quiet" label="Remove ${each.name}" action="Remove" title="Remove ${each.name}?" warning=${warning(each)} onConfirm=${() => drop(each)} />`}
      </div>`,
    }),
  };
  const linked = file.config && found.data?.find(({ name }) => name === opened);
  const empty = html`<div class="card"><${Empty} icon="models" title="No provider yet">Add a hosted service with its key, or a server of your own such as Ollama.<//></div>`;
  return html`${linked && html`<section class="card padded stack" aria-label="Edit ${opened}"><h2>Edit ${opened}</h2>${form(linked, () => setOpened(""))}</section>`}
    <div class="row between"><h2>Providers</h2><${Button} look="small" icon="history" onClick=${found.reload}>Test again<//></div>
    <${Loaded} from=${found} empty=${empty}>
      ${(rows) => html`<${Table} label="Providers" rows=${rows} keyOf=${(row) => row.name} columns=${columns} />`}
    <//>`;
}

function ChatModels({ models, mayChange }) {
  const [typed, setTyped] = useFilter("search");
  async function choose({ handle }) {
    await changeConfig((config) => [modelChange(config.defaults, ["defaults"], handle)]);
    toast(`${handle} is the default.`);
    models.reload();
  }
  const columns = {
    Model: (model) =>
      html`<code>${model.handle}</code> ${model.is_default && html`<span class="badge info">Default</span>`}`,
    "Context window": (model) => `${short(model.max_context_window)} tokens`,
    ...(mayChange && {
      Actions: (model) => html`<div class="row end">
        <${Button} look="small" disabled=${model.is_default} label="Make default: ${model.handle}" onClick=${() => choose(model)}>Make default<//>
      </div>`,
    }),
  };
  const matching = models.data
    ?.filter(({ handle }) => handle.toLowerCase().includes(typed.trim().toLowerCase()))
    .toSorted((a, b) => b.is_default - a.is_default);
  return html`<div><h2>Chat models</h2><p class="muted">New agents start with the default, and agents that name no model follow it.</p></div>
    <${SearchBox} label="Search models" value=${typed} onChange=${setTyped} />
    <${Loaded} from=${{ ...models, data: matching }} empty=${html`<${Empty} title=${typed ? "No model has such a name" : "No models yet"} />`}>
      ${(
        rows,
      ) => html`<${Table} label="Chat models" rows=${rows.slice(0, MOST_SHOWN)} source=${typed} keyOf=${(row) => row.handle} columns=${columns} />
        ${rows.length > MOST_SHOWN && html`<small>${number(rows.length - MOST_SHOWN)} more. Search to find one.</small>`}`}
    <//>`;
}

export function ModelsPage() {
  useTitle("Models");
  const file = useConfig();
  const models = useGet("models/", {}, { on: ["config"] });
  return html`<div class="page">
    <div class="row between wrap"><h1>Models</h1>${file.config && html`<${AddProvider} look="primary" />`}</div>
    ${file.admin === false && html`<${AdminOnly} what="Providers and the default model are" />`}
    <${Problem} error=${file.error} retry=${file.reload} />
    <${Providers} file=${file} fallback=${models.data?.find((model) => model.is_default)?.handle} />
    <${ChatModels} models=${models} mayChange=${Boolean(file.config)} />
  </div>`;
}
