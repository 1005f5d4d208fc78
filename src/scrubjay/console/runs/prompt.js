// What the model was sent in one step.
import { path } from "../lib/api.js";
import { count, textOf, words } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { Code, Fold } from "../parts/fold.js";
import { Segments } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";

needStyles("figures");

const AT_ONCE = 40;
const json = (value) => JSON.stringify(value, null, 2);

// A browser would fetch any other address, which could tell its owner of the visit.
const Picture = ({ url }) =>
  url.startsWith("data:image/")
    ? html`<img class="sent" alt="Sent to the model" src=${url} />`
    : html`<${Code} text=${url} />`;

function Message({ message: { role, content, ...rest }, open }) {
  const parts = Array.isArray(content) ? content : content ? [{ text: content }] : [];
  const preview = textOf(content) || rest.tool_calls?.map((call) => call.function.name).join(", ") || "";
  return html`<${Fold} look="boxed" open=${open} summary=${html`<strong>${words(role)}</strong><span class="clip">${preview.slice(0, 200)}</span>`}>
    ${parts.map((part) => (part.image_url ? html`<${Picture} url=${part.image_url.url} />` : html`<${Code} text=${part.text} />`))}
    ${Object.keys(rest).length > 0 && html`<${Code} text=${json(rest)} />`}
  <//>`;
}

function Readable({ request: { messages, tools = [], ...settings } }) {
  const [shown, setShown] = useState(AT_ONCE);
  const [system, ...history] = messages;
  const hidden = Math.max(0, history.length - shown);
  const names = tools.map((tool) => tool.function.name).join(", ");
  return html`<div class="stack tight">
    <${Message} message=${system} open />
    ${hidden > 0 && html`<${Button} look="quiet" onClick=${() => setShown(shown + 5 * AT_ONCE)}>${count(hidden, "earlier message")}<//>`}
    ${history.slice(hidden).map((message, index) => html`<${Message} key=${hidden + index} message=${message} />`)}
    <${Fold} look="boxed" summary=${html`<strong>${count(tools.length, "tool")}</strong><span class="clip">${names}</span>`}><${Code} text=${json(tools)} /><//>
    <${Fold} look="boxed" summary=${html`<strong>Settings</strong><span class="clip">${settings.model}</span>`}><${Code} text=${json(settings)} /><//>
  </div>`;
}

export function Prompt({ stepId }) {
  const [view, setView] = useState("Messages");
  const show = ({ request_json: request, provider_request_json: exact, protocol }) => html`<div class="stack">
    <div class="row between">
      <${Segments} label="View" options=${["Messages", "JSON"]} value=${view} onChange=${setView} />
      <${CopyButton} text=${json(exact ?? request)} label="Copy as JSON" />
    </div>
    ${exact && view !== "JSON" && html`<small>The provider speaks the ${protocol} protocol. This is the prompt in OpenAI's form, and JSON has the request itself.</small>`}
    ${!protocol && html`<small>This is the prompt in OpenAI's form. The model is local, or its provider is no longer set up.</small>`}
    ${view === "JSON" ? html`<${Code} text=${json(exact ?? request)} />` : html`<${Readable} request=${request} />`}
  </div>`;
  return html`<${Loaded} from=${useGet(path`steps/${stepId}/trace`)}>
    ${(trace) => (trace ? show(trace) : html`<${Empty} title="No prompt is kept for this step" />`)}
  <//>`;
}
