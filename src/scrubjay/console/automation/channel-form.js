// Adds a chat channel to the config, or changes one's agent, owner or tokens.
import { AgentField } from "../agents/choices.js";
import { changeConfig, useConfig } from "../lib/config.js";
import { words } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { MoreFields } from "../parts/more-fields.js";
import { Loading, Problem } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { PLATFORMS, SLACK_APP_LINK } from "../shared.js"; // written by api/console_constants.py

const HELP = {
  telegram: { token: "Write /newbot to @BotFather to get one.", id: "A number, not a user name." },
  slack: { token: "It starts with xoxb-.", id: "A member ID, such as U0123ABCD." },
  discord: {
    token: "From the developer portal. Turn on the Message Content intent there.",
    id: "A user ID, which is a number.",
  },
  matrix: { token: "The access token of the bot's own account.", id: "Such as @ada:example.org." },
};

function freeName(kind, config) {
  let name = kind;
  for (let number = 2; config.channels?.[name]; number++) name = `${kind}-${number}`;
  return name;
}

/** `failed` says that they are back because the channel can't connect. */
function Fields({ channel, config, failed, onSaved, close }) {
  const [kind, setKind] = useState(channel?.kind ?? "telegram");
  const [old] = useState(config.channels?.[channel?.name] ?? {});
  const platform = PLATFORMS[kind];
  const shown = { agent: channel?.agent, owner: (old.owner ?? []).join(", "), base_url: old.base_url ?? "" };
  async function save(fields) {
    const name = channel?.name ?? fields.name;
    const variable = (ending) => `${name.toUpperCase().replaceAll("-", "_")}_${ending}`;
    const table = channel || name === kind ? {} : { kind };
    const keys = {};
    for (const [key, ending] of Object.entries({ token_env: "BOT_TOKEN", app_token_env: "APP_TOKEN" })) {
      if (!fields[key]) continue;
      table[key] = old[key] ?? variable(ending);
      keys[table[key]] = fields[key];
    }
    for (const key of Object.keys(shown))
      if (key in fields && fields[key] !== shown[key]) table[key] = fields[key].trim() || null;
    table.owner &&= table.owner.split(/[\s,]+/).filter(Boolean);
    function plan(now) {
      if (Boolean(now.channels?.[name]) !== Boolean(channel))
        throw new Error(channel ? `${name} has been removed meanwhile.` : `A channel is named ${name} already.`);
      if (!channel) return [[["channels", name], table]];
      const changed = Object.entries(table).filter(([, value]) => value !== undefined);
      return changed.map(([key, value]) => [["channels", name, key], value]);
    }
    await changeConfig(plan, keys);
    onSaved(name);
  }
  const token = (
    label,
    name,
    hint,
  ) => html`<${Field} key="${kind}/${name}" label=${label} name=${name} type="password" autocomplete="new-password"
    focused=${failed && name === "token_env"} required=${!channel} hint=${channel ? "Leave it empty to keep it." : hint} />`;
  const address = (label) =>
    html`<${Field} label=${label} name="base_url" type="url" required=${platform.has_homeserver} defaultValue=${shown.base_url} />`;
  return html`<${Form} action=${channel ? "Save" : "Add channel"} onSubmit=${save} onCancel=${close}>
    ${
      !channel &&
      html`<div class="pair">
      <${Field} label="Platform" as="select" value=${kind} onChange=${({ target }) => setKind(target.value)}>
        ${Object.keys(PLATFORMS).map((each) => html`<option value=${each}>${words(each)}</option>`)}
      <//>
      <${Field} key=${kind} label="Name" name="name" required pattern="[a-z][a-z0-9_\\-]*" maxlength="64" autocapitalize="none" defaultValue=${freeName(kind, config)} />
    </div>`
    }
    ${!channel && kind === "slack" && html`<p>No Slack app yet? <a href=${SLACK_APP_LINK} target="_blank" rel="noreferrer">Create one with the right settings</a>, and install it.</p>`}
    ${platform.has_homeserver && address("Homeserver")}
    ${token("Bot token", "token_env", HELP[kind].token)}
    ${platform.has_app_token && token("App token", "app_token_env", "It starts with xapp-, and has the scope connections:write.")}
    <${AgentField} label="Answered by" name="agent" declared=${Object.keys(config.agents ?? {})} current=${shown.agent} />
    <${Field} label="Owner" name="owner" defaultValue=${shown.owner} autocapitalize="none"
      hint="Your own account, which gets all of your memory. ${HELP[kind].id} Or leave it empty, write to the bot, and choose “Make owner”." />
    ${!platform.has_homeserver && html`<${MoreFields} summary="Another API address" open=${Boolean(shown.base_url)}>${address("API address")}<//>`}
  <//>`;
}

/** Waits for a saved channel to connect. If it can't, this gives the cause, and the fields to correct. */
function Outcome({ name, onSaved, close }) {
  const channels = useGet("channels", {}, { on: ["channels"] });
  const { config, error } = useConfig();
  const channel = channels.data?.find((each) => each.name === name);
  useEffect(() => {
    if (channel?.state !== "connected") return;
    toast(`${name} is connected as ${channel.detail}.`);
    close();
  }, [channel?.state]);
  if (channel?.state !== "error" || !config)
    return html`<div class="stack">
      <p role="status">${name} is saved, and is connecting. You can close this: its row shows its state.</p>
      <${Problem} error=${channels.error ?? error} /><${Loading} />
    </div>`;
  return html`<div class="stack">
    <${Problem} error=${{ message: `${name} is saved, but can't connect. ${channel.detail}` }} />
    <${Fields} failed channel=${channel} config=${config} onSaved=${onSaved} close=${close} />
  </div>`;
}

/** `channel` is the one to change, as the API lists it. */
export function ChannelForm({ channel, config, close }) {
  const [saved, setSaved] = useState(null);
  const onSaved = (name) => setSaved({ name, attempt: (saved?.attempt ?? 0) + 1 });
  if (saved) return html`<${Outcome} key=${saved.attempt} name=${saved.name} onSaved=${onSaved} close=${close} />`;
  return html`<${Fields} channel=${channel} config=${config} onSaved=${onSaved} close=${close} />`;
}
