import { path, post } from "../lib/api.js";
import { useGet, usePages } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { When } from "../parts/labels.js";
import { Loaded, Problem } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { Diff } from "./diff.js";

export function BlockHistory({ block, onRestore }) {
  const address = path`blocks/${block.id}/versions`;
  const pages = usePages(address, {}, { size: 10, local: true, revision: block.version });
  const last = pages.data?.at(-1);
  const earlier = useGet(pages.next && address, { after: last?.id, limit: 1 }).data ?? [];
  const [error, setError] = useState(null);
  const restore = ({ version }) => post(`${address}/${version}/restore`).then(onRestore, setError);
  return html`<div class="stack">
    <${Problem} error=${error} />
    <${Loaded} from=${pages}>
      ${(versions) =>
        versions.map(
          (each, index) => html`<section key=${each.id} class="stack tight" aria-label="Version ${each.version}">
        <div class="row">
          <strong>Version ${each.version}</strong>
          <small class="grow">
            <${When} date=${each.created_at} />${" · "}
            ${each.run_id ? html`<a href=${path`#/runs/${each.run_id}`}>by the agent</a>` : `by ${each.caller ?? "the server"}`}
          </small>
          ${
            each.version === block.version
              ? html`<span class="badge info">Current</span>`
              : html`<${Button} look="small" onClick=${() => restore(each)}>Restore<//>`
          }
        </div>
        <${Diff} before=${(versions[index + 1] ?? earlier[0])?.value ?? ""} after=${each.value} />
      </section>`,
        )}
    <//>
    <${Pager} pages=${pages} />
  </div>`;
}
