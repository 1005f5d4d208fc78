import { AgentLink } from "../agents/names.js";
import { path, post } from "../lib/api.js";
import { clipped, words } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { useFilter } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Select } from "../parts/form.js";
import { Status, When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { PagedTable, Table } from "../parts/table.js";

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

function SendAgain({ delivery, reload }) {
  const label = `Send again to ${delivery.to ?? "the owner"}`;
  const send = () => post(path`deliveries/${delivery.id}/retry`).finally(reload);
  if (delivery.status !== "unknown") return html`<${Button} look="small" label=${label} onClick=${send}>Send again<//>`;
  return html`<${ConfirmButton} look="small" icon=${null} label=${label} title="${label}?" action="Send again" onConfirm=${send}
    warning="The last try got no answer, so it may have arrived already.">Send again<//>`;
}

const withActions = (reload) => ({
  ...COLUMNS,
  Actions: (each) =>
    each.can_retry && html`<div class="row end"><${SendAgain} delivery=${each} reload=${reload} /></div>`,
});

export function RunDeliveries({ runId }) {
  const found = useGet("deliveries", { run_id: runId }, { on: ["deliveries"] });
  const { Agent, Created, ...columns } = withActions(found.reload);
  return html`<div class="stack">
    <h2>Deliveries</h2><${Loaded} from=${found} empty=${html`<p class="muted">Its deliveries are no longer kept.</p>`}>${(rows) => html`<${Table} label="Deliveries" rows=${rows} columns=${columns} />`}<//>
  </div>`;
}

export function Deliveries() {
  const [status, setStatus] = useFilter("status");
  const pages = usePages("deliveries", { status }, { on: ["deliveries"] });
  return html`<div class="row between wrap">
      <p class="muted">Replies on their way to a chat or a webhook.</p>
      <${Select} label="Status" value=${status} options=${FILTERS} onChange=${setStatus} />
    </div>
    <${PagedTable} label="Deliveries" pages=${pages} columns=${withActions(pages.reload)}
      empty=${html`<${Empty} icon="send" title="No deliveries" />`} />`;
}
