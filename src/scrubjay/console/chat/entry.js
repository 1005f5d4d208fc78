// One entry of a transcript.

import { indented, textOf, words } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { html } from "../lib/ui.js";
import { Code, Fold } from "../parts/fold.js";
import { Icon } from "../parts/icon.js";
import { Markdown } from "../parts/markdown.js";
import { Attachment, StoredFile } from "./attachments.js";

needStyles("chat");

const attachmentsOf = (content) => [content ?? []].flat().map((part) => html`<${Attachment} part=${part} />`);

function Outcome({ result: { status, outcome } }) {
  if (outcome) return html`<span class="badge">${words(outcome)}</span>`;
  if (status === "error") return html`<span class="badge bad">Failed</span>`;
  return html`<span class="done"><${Icon} name="check" /></span>`;
}

function Call({ entry: { name, input, result } }) {
  const printed = [...(result?.stdout ?? []), ...(result?.stderr ?? [])].join("\n");
  const summary = html`<${Icon} name="tool" /><strong>${name}</strong><code class="clip">${input.slice(0, 200)}</code>
    ${result && html`<${Outcome} result=${result} />`}`;
  return html`<${Fold} look="boxed call" summary=${summary}>
    ${input && html`<small>Arguments</small><${Code} text=${indented(input)} />`}
    ${result && html`<small>Result</small><${Code} text=${indented(textOf(result.tool_return))} />`}
    ${printed && html`<small>Printed</small><${Code} text=${printed} />`}
    ${attachmentsOf(result?.tool_return)}
  <//>
  ${result?.files?.map((file) => html`<${StoredFile} key=${file.id} file=${file} />`)}`;
}

export function Entry({ entry }) {
  switch (entry.kind) {
    case "user":
      return html`<div class="bubble" dir="auto">
        ${entry.text}${attachmentsOf(entry.parts)}
      </div>`;
    case "reply":
      return html`<${Markdown} text=${entry.text} />`;
    case "call":
      return html`<${Call} entry=${entry} />`;
    case "reasoning":
      return html`<${Fold} summary=${html`<${Icon} name="thought" />Reasoning`}><p class="prose muted">${entry.text}</p><//>`;
    case "handoff":
      return html`<div class="divider"><span>${entry.from} handed over to <strong>${entry.to}</strong></span></div>`;
    default:
      return html`<${Fold} summary=${entry.title}><p class="prose muted">${entry.text}</p><//>`;
  }
}
