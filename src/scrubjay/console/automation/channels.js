// Chat channels, and below them the people who ask to be let in.
import { AgentLink } from "../agents/names.js";
import { changeConfig, unusedKeys, useConfig } from "../lib/config.js";
import { words } from "../lib/format.js";
import { lazy, needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Status } from "../parts/labels.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { Pairings } from "./pairings.js";

needStyles("admin");

const ChannelForm = lazy(() => import("./channel-form.js"), "ChannelForm");

const COLUMNS = {
  Channel: (channel) => html`<strong>${channel.name}</strong><small class="clip">${words(channel.kind)}</small>`,
  State: (channel) => html`<${Status} value=${channel.state} /><small class="cause">${channel.detail}</small>`,
  Agent: ({ agent }) => (/^agent-[\da-f-]{36}$/.test(agent) ? html`<${AgentLink} id=${agent} />` : agent),
  Owner: (channel) => channel.owner.join(", ") || "Nobody",
  "Direct messages": (channel) => words(channel.dm_policy),
  Groups: (channel) => words(channel.group_policy),
};

const NO_OWNER = html`<p class="notice info" role="status"><span>
  No channel has an owner, so the results of jobs and approval requests reach no chat. Write to the bot and choose “Make owner” below,
  or edit the channel and give your id.
</span></p>`;

/** Its bindings go with it, from the last, so that the others keep their places. */
function removal(config, { name, kind }) {
  const isLast = !Object.entries(config.channels ?? {}).some(
    ([other, table]) => other !== name && (table.kind ?? other).toLowerCase() === kind,
  );
  const isIts = ({ match }) => match.channel.toLowerCase() === kind && (isLast || (match.account ?? kind) === name);
  const bindings = (config.bindings ?? []).flatMap((binding, index) =>
    isIts(binding) ? [[["bindings", index], null]] : [],
  );
  return [...bindings.reverse(), [["channels", name], null]];
}

function Actions({ channel, config }) {
  const table = config.channels?.[channel.name] ?? {};
  const drop = () =>
    changeConfig((now) => removal(now, channel), unusedKeys(config, table, [table.token_env, table.app_token_env]));
  return html`<div class="row tight end">
    <${DialogButton} look="quiet small" icon="edit" label="Edit ${channel.name}" title="Edit ${channel.name}"
      content=${(close) => html`<${ChannelForm} channel=${channel} config=${config} close=${close} />`} />
    <${ConfirmButton} look="small quiet" label="Remove ${channel.name}" action="Remove" title="Remove ${channel.name}?" onConfirm=${drop}
      warning="The bot stops answering. Its stored tokens and its routes to agents are deleted. Conversations, memory and pairings stay." />
  </div>`;
}

export function Channels() {
  const channels = useGet("channels", {}, { on: ["channels", "pairings", "config"] });
  const { config, error, reload } = useConfig();
  if (channels.error?.status === 403)
    return html`<${Empty} icon="key" title="Channels need the admin key">They are declared in scrubjay.toml, and reach the owner's memory.<//>`;
  const columns = {
    ...COLUMNS,
    Actions: (channel) => config && html`<${Actions} channel=${channel} config=${config} />`,
  };
  const owned = channels.data?.some((channel) => channel.owner.length > 0);
  return html`<div class="intro">
      <p class="muted">Let people talk to an agent on Telegram, Slack, Discord or Matrix.</p>
      <${DialogButton} icon="add" look="primary" title="Add a channel" disabled=${!config}
        content=${(close) => html`<${ChannelForm} config=${config} close=${close} />`}>Add a channel<//>
    </div>
    <${Problem} error=${error} retry=${reload} />
    <${Loaded} from=${channels} empty=${html`<${Empty} icon="agents" title="No channels yet" />`}>
      ${(rows) => html`<${Table} label="Channels" rows=${rows} keyOf=${(row) => row.name} columns=${columns} />${!owned && NO_OWNER}<${Pairings} owned=${owned} />`}
    <//>`;
}
