// Chat channels, and the people who ask to be let in to them.
import { path, post, remove } from "../lib/api.js";
import { words } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Status } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { PagedTable, Table } from "../parts/table.js";

const COLUMNS = {
  Channel: (channel) => html`<strong>${channel.name}</strong><small class="clip">${words(channel.kind)}</small>`,
  State: (channel) => html`<${Status} value=${channel.state} /> <small>${channel.detail}</small>`,
  Agent: (channel) => channel.agent,
  Owner: (channel) => channel.owner.join(", ") || "Nobody",
  "Direct messages": (channel) => words(channel.dm_policy),
  Groups: (channel) => words(channel.group_policy),
};

const NO_OWNER = html`<p class="notice" role="status"><span>
  No channel has an owner, so the results of jobs and approval requests reach no chat. Choose “Make owner” below, or set
  ${" "}<code>owner = ["SENDER_ID"]</code> under <code>[channels.NAME]</code> in scrubjay.toml.
</span></p>`;

function Pairings({ owned }) {
  const pages = usePages("pairings", {}, { on: ["pairings"] });
  const approve = ({ code }, more) => post("pairings/approve", { code, ...more }).then(pages.reload);
  const revoke = ({ id }) => remove(path`pairings/${id}`).then(pages.reload);
  const columns = {
    Person: (each) =>
      html`<strong>${each.sender_name || each.sender_id}</strong><small class="clip">${each.sender_id}</small>`,
    Channel: (each) => each.channel,
    Code: (each) => each.status === "pending" && html`<code>${each.code}</code>`,
    Status: (each) => html`<${Status} value=${each.status} /> <small>${each.owner && "Owner"}</small>`,
    Actions: (each) => html`<div class="row tight end">
      ${
        each.owner
          ? html`<${ConfirmButton} look="small" action="Remove as owner" title="Take ownership back?" warning="They stay paired, as a user with their own memory." onConfirm=${() => approve(each, { owner: false })}>Remove as owner<//>`
          : owned
            ? html`<${ConfirmButton} look="small" action="Add as my account" title="Is this account yours too?" warning="There is an owner already. This account will also get all of your memory and the results of your jobs, and approve tool calls." onConfirm=${() => approve(each, { owner: true, another_account: true })}>Add as my account<//>`
            : html`<${ConfirmButton} look="small" action="Make owner" title="Is this you?" warning="The owner shares your memory, gets the results of your jobs and approves tool calls." onConfirm=${() => approve(each, { owner: true })}>Make owner<//>`
      }
      ${
        each.status === "pending"
          ? html`<${Button} look="small" onClick=${() => revoke(each)}>Deny<//><${Button} look="small primary" onClick=${() => approve(each)}>Approve<//>`
          : html`<${ConfirmButton} look="small" action="Revoke" title="Revoke this approval?" warning="They will have to pair again." onConfirm=${() => revoke(each)}>Revoke<//>`
      }
    </div>`,
  };
  return html`<h2>Pairing requests</h2>
    <${PagedTable} label="Pairing requests" pages=${pages} columns=${columns}
      empty=${html`<${Empty} title="Nobody is waiting">A stranger who writes to a bot gets a code, and appears here.<//>`} />`;
}

export function Channels() {
  const channels = useGet("channels", {}, { on: ["channels", "pairings", "config"] });
  if (channels.error?.status === 403) return html`<${Empty} icon="key" title="Channels need the admin key" />`;
  const empty = html`<${Empty} icon="agents" title="No channels yet">
    Connect Telegram, Slack, Discord or Matrix under <code>[channels.NAME]</code> in scrubjay.toml.
  <//>`;
  return html`<${Loaded} from=${channels} empty=${empty}>
    ${(rows) => html`<${Table} label="Channels" rows=${rows} columns=${COLUMNS} />${rows.every((channel) => !channel.owner.length) && NO_OWNER}<${Pairings} owned=${rows.some((channel) => channel.owner.length)} />`}
  <//>`;
}
