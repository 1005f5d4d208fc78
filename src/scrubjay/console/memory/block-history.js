// A block's versions: what each one changed, its whole text, and going back to it.
import { path, post, withQuery } from "../lib/api.js";
import { useGet, usePages } from "../lib/loading.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Form, Segments } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { Diff } from "./diff.js";

const VIEWS = ["Whole text", "What would change"];

// The admin key's caller is named "api".
const authorOf = ({ caller }) => (caller === "api" ? "the admin" : (caller ?? "the server"));

function Heading({ version, children }) {
  return html`<div class="row">
    <strong>Version ${version.version}</strong>
    <small class="grow">
      <${When} date=${version.created_at} />${" · "}
      ${version.run_id ? html`<a href=${path`#/runs/${version.run_id}`}>by the agent</a>` : `by ${authorOf(version)}`}
    </small>
    ${children}
  </div>`;
}

function Restore({ block, version, reload, onDone }) {
  const [view, setView] = useState(VIEWS[0]);
  const text = useRef();
  useLayoutEffect(() => text.current.focus(), []);
  async function restore() {
    const address = path`blocks/${block.id}/versions/${version.version}/restore`;
    try {
      await post(withQuery(address, { current_version: block.version }));
    } catch (error) {
      if (error.status !== 409) throw error;
      setView(VIEWS[1]);
      throw new Error("The block has just changed. Check what would change now, and restore again.");
    } finally {
      reload();
    }
    toast(`Restored version ${version.version}.`);
    onDone();
  }
  const described = !block.source_id && (version.description ?? "") !== (block.description ?? "");
  return html`<${Form} action="Restore" onSubmit=${restore} onCancel=${onDone}>
    <${Heading} version=${version} />
    <${Segments} label="View" options=${VIEWS} value=${view} onChange=${setView} />
    <div ref=${text} class="version" role="region" aria-label="Text of version ${version.version}" tabindex="0">
      ${
        view === VIEWS[0]
          ? html`<div class="diff prose" dir="auto">${version.value || html`<span class="muted">Empty</span>`}</div>`
          : html`<${Diff} before=${block.value} after=${version.value} />`
      }
    </div>
    ${described && html`<small>Its description comes back too: ${version.description || "none"}</small>`}
    <small>The present text stays in the history.</small>
  <//>`;
}

export function BlockHistory({ block, reload }) {
  const address = block.version > 0 && path`blocks/${block.id}/versions`; // a user's value has none before its first edit
  const pages = usePages(address || null, {}, { size: 10, local: true, on: ["blocks"] });
  const earlier = useGet(pages.next && address, { after: pages.data?.at(-1)?.id, limit: 1 }, { on: ["blocks"] }).data;
  const [opened, open] = useState(null);
  const list = useRef();
  useLayoutEffect(() => list.current?.focus(), [opened]);
  if (!address) return html`<${Empty} title="Nothing has been written here yet" />`;
  if (opened) {
    const version = pages.data?.find(({ id }) => id === opened.id) ?? opened;
    return html`<${Restore} block=${block} version=${version} reload=${reload} onDone=${() => open(null)} />`;
  }
  return html`<div class="stack versions" ref=${list} tabindex="-1">
    <${Loaded} from=${pages}>
      ${(versions) =>
        versions.map(
          (each, index) => html`<section key=${each.id} class="stack tight" aria-label="Version ${each.version}">
        <${Heading} version=${each}>
          ${
            each.version === block.version
              ? html`<span class="badge info">Current</span>`
              : html`<${Button} look="small" onClick=${() => open(each)}>Read or restore<//>`
          }
        <//>
        <${Diff} before=${(versions[index + 1] ?? earlier?.[0])?.value ?? ""} after=${each.value} />
      </section>`,
        )}
    <//>
    <${Pager} pages=${pages} />
  </div>`;
}
