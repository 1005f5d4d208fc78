import { AgentLink } from "../agents/names.js";
import { path } from "../lib/api.js";
import { clipped, words } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { useFilter } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Select } from "../parts/form.js";
import { Status, When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";

const FILTERS = [
  ["", "Any status"],
  ...["pending", "delivered", "not-delivered", "unknown"].map((each) => [each, words(each)]),
];

const COLUMNS = {
  To: (each) => html`<strong>${each.channel ?? words(each.kind)}</strong><small class="clip">${each.to}</small>`,
  Message: (each) => clipped(each.text, 160),
  Agent: (each) => html`<${AgentLink} id=${each.agent_id} />`,
  Status: (each) => html`<${Status} value=${each.status} />
    ${each.error && html`<div><small>${each.error}</small></div>`}
    ${each.next_attempt_at && html`<small class="clip">Next try <${When} date=${each.next_attempt_at} /></small>`}`,
  Created: ({ run_id: run, created_at: date }) =>
    run
      ? html`<a class="plain" href=${path`#/runs/${run}`}><${When} date=${date} /></a>`
      : html`<${When} date=${date} />`,
};

export function Deliveries() {
  const [status, setStatus] = useFilter("status");
  return html`<div class="row between">
      <p class="muted">Replies on their way to a chat or a webhook.</p>
      <${Select} label="Status" value=${status} options=${FILTERS} onChange=${setStatus} />
    </div>
    <${PagedTable} label="Deliveries" pages=${usePages("deliveries", { status }, { on: ["deliveries"] })} columns=${COLUMNS}
      empty=${html`<${Empty} icon="send" title="No deliveries" />`} />`;
}
