// The facts that an agent has of one audience, newest first, each with its source and what replaced it.
import { path, post, withQuery } from "../lib/api.js";
import { clipped, count, dateTime } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { CorrectFact, FactSource, ForgetFact } from "./fact-dialogs.js";

function Ending({ fact, address, shown }) {
  const id = fact.replaced_by;
  const onPage = shown.find((each) => each.id === id);
  const found = useGet(id && !onPage ? address + path`/${id}` : null, {}, { on: ["facts"] });
  const next = onPage ?? found.data;
  const gone = found.error?.status === 404;
  return html`<small>
    ${id ? "Replaced" : "Ended"} ${dateTime(fact.valid_to)}${next && html` by <q dir="auto">${next.text}</q>`}${gone && " by a fact that is now forgotten"}
  </small>`;
}

function Fact({ agentId, address, fact, shown }) {
  const name = clipped(fact.text, 60);
  const dialog = (Content) => (close) =>
    html`<${Content} agentId=${agentId} address=${address + path`/${fact.id}`} fact=${fact} onDone=${close} />`;
  return html`<small class="moment ${fact.valid_to ? "past" : ""}"><time datetime=${fact.valid_from}>${dateTime(fact.valid_from)}</time></small>
    <p class=${fact.valid_to ? "muted" : ""} dir="auto">${fact.valid_to ? html`<s>${fact.text}</s>` : html`<strong>${fact.text}</strong>`}</p>
    ${fact.quote && html`<small>From <q dir="auto">${fact.quote}</q></small>`}
    ${fact.valid_to && html`<${Ending} fact=${fact} address=${address} shown=${shown} />`}
    <div class="row tight">
      <div class="row wrap tight grow">
        <span class="badge">${fact.topic}</span>
        ${fact.core && !fact.valid_to && html`<span class="badge info" title="It is recalled whatever the message is about">Core</span>`}
        ${fact.corrected_at && html`<span class="badge" title=${dateTime(fact.corrected_at)}>Corrected</span>`}
      </div>
      ${fact.message_id && html`<${DialogButton} icon="agents" look="quiet small" label="Source of ${name}" title="Source" content=${dialog(FactSource)} />`}
      <${DialogButton} icon="edit" look="quiet small" label="Correct ${name}" title="Correct this fact" content=${dialog(CorrectFact)} />
      <${DialogButton} icon="trash" look="quiet small" label="Forget ${name}" title="Forget this fact?" content=${dialog(ForgetFact)} />
    </div>`;
}

export function Facts({ agentId, whose }) {
  const address = path`agents/${agentId}/facts`;
  const query = { audience: whose, include_superseded: true, order: "desc" };
  const pages = usePages(address, query, { size: 20, local: true, on: ["facts"] });
  async function extract() {
    const done = await post(withQuery(`${address}/extract`, { audience: whose ?? "owner" }));
    if (done.error) throw new Error(`Not all messages could be read. ${done.error}`);
    toast(
      done.messages
        ? `Found ${count(done.facts, "fact")} in ${count(done.messages, "message")}.`
        : "No messages are waiting.",
    );
  }
  const empty = html`<${Empty} title="No facts yet">They are taken from what a person writes, a few minutes later, if “Keep facts” is on in the agent's <a href=${path`#/agents/${agentId}/settings`}>Settings</a>.<//>`;
  return html`<${Loaded} from=${pages} empty=${empty}>
      ${(facts) => html`<${Rows} label="Facts" look="fact-line records" rows=${facts} source=${pages.url}>
        ${(fact) => html`<${Fact} agentId=${agentId} address=${address} fact=${fact} shown=${facts} />`}
      <//>`}
    <//>
    <${Pager} pages=${pages} />
    <${Button} look="quiet" onClick=${extract}>Read waiting messages now<//>`;
}
