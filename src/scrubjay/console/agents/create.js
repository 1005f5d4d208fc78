// Making an agent, with the download of its model if that runs on the server itself.
import { get, post, readEvents, request } from "../lib/api.js";
import { bytes } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { chatLink, go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Field, Form } from "../parts/form.js";
import { Loaded } from "../parts/states.js";
import { SMALL_AGENT, SMALL_WINDOW } from "../shared.js"; // written by api/console_files.py
import { noteAgentsChanged } from "./names.js";

async function pull(handle, onProgress) {
  let last = { message: "The download was interrupted." };
  await readEvents(await request("POST", "models/pull", { body: { handle } }), (reports) => {
    last = reports.at(-1);
    onProgress(last);
  });
  if (last.state !== "ready") throw new Error(last.message);
}

function NoModel({ reload }) {
  const providers = useGet("models/providers").data ?? [];
  return html`<div class="stack">
    <strong>The server has no model yet</strong>
    <p>Do one of these, then start it again:</p>
    <ul class="stack tight">
      <li>Set <code>OPENAI_API_KEY</code> or <code>ANTHROPIC_API_KEY</code>.</li>
      <li>Start Ollama, with a model pulled.</li>
      <li>Install Scrubjay's <code>local</code> extra, to run a small model on this machine.</li>
    </ul>
    ${providers.map((provider) => provider.error && html`<small>${provider.name}: ${provider.error}</small>`)}
    <div class="row end"><${Button} onClick=${reload}>Check again<//></div>
  </div>`;
}

function AgentForm({ models, first, onCancel }) {
  const [handle, setHandle] = useState((models.find((model) => model.is_default) ?? models[0]).handle);
  const [progress, setProgress] = useState(null);
  const download = useGet("models/pull", { handle }).data;
  const missing = download && download.state !== "ready";
  async function create({ name, persona, human }) {
    if (missing) await pull(handle, setProgress).finally(() => setProgress(null));
    // Which local model a handle stands for, and so which prompt suits it, is known once one is fetched.
    const chosen = (missing ? await get("models/") : models).find((model) => model.handle === handle);
    const small = chosen.max_context_window <= SMALL_WINDOW;
    const agent = await post("agents/", {
      name: name.trim(),
      model: handle,
      memory_blocks: [
        { label: "human", value: human },
        {
          label: "persona",
          value: persona || `I am ${name.trim()}. I am direct and brief, and I say so when I don't know.`,
        },
      ],
      ...(small && SMALL_AGENT),
    });
    noteAgentsChanged();
    go(chatLink(agent.id));
  }
  const size = download?.total ? ` (${bytes(download.total)})` : "";
  return html`<${Form} action=${missing ? "Download and create" : "Create agent"} onSubmit=${create} onCancel=${onCancel}>
    <${Field} label="Name" name="name" focused required pattern=".*\\S.*" maxlength="500" defaultValue=${first ? "jay" : ""} />
    <${Field} label="Model" as="select" value=${handle} onChange=${(event) => setHandle(event.target.value)}
      hint=${missing ? `It runs on the server itself, and is downloaded first${size}.` : null}>
      ${models.map((model) => html`<option value=${model.handle}>${model.handle}</option>`)}
    <//>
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
  const models = useGet("models/");
  return html`<${Loaded} from=${models} empty=${html`<${NoModel} reload=${models.reload} />`}>
    ${(found) => html`<${AgentForm} models=${found} ...${props} />`}
  <//>`;
}
