// Making an agent, with the download of its model if that runs on the server itself.
import { get, post, readEvents, request, withQuery } from "../lib/api.js";
import { useConfig } from "../lib/config.js";
import { bytes } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { chatLink, go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { AddProvider } from "../models/add-provider.js";
import { Button } from "../parts/button.js";
import { Field, Form } from "../parts/form.js";
import { Loaded, Problem } from "../parts/states.js";
import { FIRST_NAME, PERSONA } from "../shared.js"; // written by api/console_constants.py

async function pull(handle, onProgress) {
  let last = { message: "The download was interrupted." };
  await readEvents(await request("POST", "models/pull", { body: { handle } }), (reports) => {
    last = reports.at(-1);
    onProgress(last);
  });
  if (last.state !== "ready") throw new Error(last.message);
}

function NoModel({ reload, admin }) {
  const providers = useGet("models/providers", {}, { on: ["config"] }).data ?? [];
  return html`<div class="stack">
    <strong>The server has no model yet</strong>
    <p>${admin === false ? "Its admin can add a provider." : "Add a hosted service with its key, or a server of your own such as Ollama."}</p>
    ${providers.map((provider) => provider.error && html`<small>${provider.name}: ${provider.error}</small>`)}
    <div class="row end"><${Button} onClick=${reload}>Check again<//>${admin && html`<${AddProvider} look="primary" />`}</div>
  </div>`;
}

/** A provider that fails offers no models, which would otherwise leave only the download with no word of why. */
function FailedProviders({ admin }) {
  const providers = useGet("models/providers", {}, { on: ["config"] }).data ?? [];
  const failed = providers.filter((provider) => provider.error);
  return failed.map(({ name, error }) => {
    const link = admin && html` <a href=${withQuery("#/models", { provider: name })}>Check ${name}</a>`;
    return html`<${Problem} key=${name} error=${{ message: html`${name} offers no models: ${error}${link}` }} />`;
  });
}

const defaultOf = (models) => (models.find((model) => model.is_default) ?? models[0]).handle;

function AgentForm({ models, first, admin, onCancel }) {
  const [chosen, setHandle] = useState(null);
  const handle = chosen ?? defaultOf(models);
  const [progress, setProgress] = useState(null);
  const download = useGet("models/pull", { handle }).data;
  const missing = download && download.state !== "ready";
  async function create({ name, persona, human }) {
    // A provider that was saved a moment ago may not be in the list yet.
    const usual = missing && !chosen ? defaultOf(await get("models/")) : handle;
    if (usual !== handle) throw new Error(`The default model is now ${usual}. Check the model, and press again.`);
    if (missing) await pull(handle, setProgress).finally(() => setProgress(null));
    const agent = await post("agents/", {
      name: name.trim(),
      model: handle,
      memory_blocks: [
        { label: "human", value: human },
        { label: "persona", value: persona || PERSONA.split("{name}").join(name.trim()) },
      ],
      profile: { assistant: true },
    });
    go(chatLink(agent.id));
  }
  const size = download?.total ? ` (${bytes(download.total)})` : "";
  return html`<${Form} action=${missing ? "Download and create" : "Create agent"} onSubmit=${create} onCancel=${onCancel}>
    ${missing && html`<${FailedProviders} admin=${admin} />`}
    <${Field} label="Name" name="name" focused required maxlength="500" defaultValue=${first ? FIRST_NAME : ""} />
    <${Field} label="Model" as="select" value=${handle} onChange=${(event) => setHandle(event.target.value)}
      hint=${missing ? `It runs on the server itself, and is downloaded first${size}.` : null}>
      ${models.map((model) => html`<option key=${model.handle} value=${model.handle}>${model.handle}</option>`)}
    <//>
    ${
      admin &&
      (first || missing) &&
      html`<div class="row wrap"><${AddProvider} look="small" /><small>For OpenAI, Anthropic, Ollama and others</small></div>`
    }
    <${Field} label="Persona" name="persona" as="textarea" rows="2" placeholder="Optional: who it is, and how it behaves" />
    <${Field} label="About you" name="human" as="textarea" rows="2" placeholder="Optional: what it should know from the start" />
    ${
      progress &&
      html`<div class="stack tight">
      <progress aria-label="Download" ...${progress.total ? { value: progress.done, max: progress.total } : {}} />
      <small role="status">${progress.message}</small>
    </div>`
    }
  <//>`;
}

export function CreateAgent(props) {
  const models = useGet("models/", {}, { on: ["config"] });
  const { admin } = useConfig();
  return html`<${Loaded} from=${models} empty=${html`<${NoModel} admin=${admin} reload=${models.reload} />`}>
    ${(found) => html`<${AgentForm} models=${found} admin=${admin} ...${props} />`}
  <//>`;
}
