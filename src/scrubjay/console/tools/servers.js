// MCP servers: their state, their tools, and the agents that get those.
import { AgentChoices, configName, useQueue } from "../agents/choices.js";
import { get, patch, path, remove } from "../lib/api.js";
import { AdminOnly, changeConfig, useConfig } from "../lib/config.js";
import { count } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Status } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Rows, Table } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { SignInButton, useArrival } from "./login.js";
import { HoldersButton } from "./python.js";
import { ServerForm } from "./server-form.js";

const addressOf = (server) => path`mcp-servers/${server.id}`;
const tableOf = (server) => ["mcp", "servers", server.server_name];

/** Only the program or the host, since arguments and the rest of an address may hold keys. */
const placeOf = (server) => server.command ?? server.server_url.replace(/^\w+:\/\/(?:[^/]*@)?([^/?#]*).*/, "$1");

function ServerTools({ server }) {
  const tools = useGet(`${addressOf(server)}/tools`, {}, { on: ["tools"] });
  async function refresh() {
    const { added, updated, deleted } = await patch(`${addressOf(server)}/refresh`);
    toast(`${added.length} added, ${updated.length} changed, ${deleted.length} removed.`);
    tools.reload();
  }
  return html`<div class="stack">
    <${Loaded} from=${tools} empty=${html`<${Empty} title="It offers no tools" />`}>
      ${(rows) => html`<${Rows} label="Tools" rows=${rows}>
        ${(
          tool,
        ) => html`<span class="grow"><strong class="clip">${tool.name}</strong><small class="clip" title=${tool.description}>${tool.description}</small></span>
          <${HoldersButton} tool=${tool} look="small" />`}
      <//>`}
    <//>
    <div class="row end"><${Button} icon="history" onClick=${refresh}>Read them again<//></div>
  </div>`;
}

function ServerAgents({ server, reload }) {
  const queue = useQueue();
  async function give(agent, on) {
    const others = (await get(addressOf(server))).agent_ids.filter((id) => id !== agent.id);
    const brief = (id) => get(path`agents/${id}`, { include_relationships: "tags" });
    // One that has been deleted drops out.
    const stillThere = (id) => brief(id).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
    const agents = [...(await Promise.all(others.map(stillThere))).flat(), ...(on ? [agent] : [])];
    if (server.declared) await changeConfig(() => [[[...tableOf(server), "agents"], agents.map(configName)]]);
    else await patch(addressOf(server), { agent_ids: agents.map(({ id }) => id) });
    reload();
  }
  return html`<div class="stack">
    <p class="muted">They get all of its tools, also those that it offers later.</p>
    <${AgentChoices} isChosen=${(agent) => server.agent_ids.includes(agent.id)} onChange=${(agent, on) => queue(() => give(agent, on))} />
  </div>`;
}

function State({ server }) {
  if (server.needs_login) return html`<span class="badge warn">Needs a sign-in</span>`;
  if (server.last_error) return html`<${Status} value="error" /><small class="cause">${server.last_error}</small>`;
  return html`<span class="badge good">${server.logged_in ? "Signed in" : "Ready"}</span>`;
}

function Actions({ server, admin, reload }) {
  const name = server.server_name;
  const mayChange = admin || !server.declared;
  const drop = () =>
    (server.declared ? changeConfig(() => [[tableOf(server), null]]) : remove(addressOf(server))).then(reload);
  const dialog = (text, title, content) =>
    html`<${DialogButton} look="small" label=${title} title=${title} content=${content}>${text}<//>`;
  return html`<div class="row tight end wrap">
    ${server.needs_login && html`<${SignInButton} server=${server} />`}
    ${server.logged_in && !server.needs_login && html`<${Button} look="small" label="Sign out of ${name}" onClick=${() => remove(`${addressOf(server)}/login`).then(() => patch(`${addressOf(server)}/refresh`).catch(reload))}>Sign out<//>`}
    ${!server.needs_login && dialog("Tools", `Tools of ${name}`, () => html`<${ServerTools} server=${server} />`)}
    ${mayChange && dialog("Agents", `Agents with ${name}`, () => html`<${ServerAgents} server=${server} reload=${reload} />`)}
    ${!server.declared && (admin || !server.command) && dialog("Edit", `Edit ${name}`, (close) => html`<${ServerForm} server=${server} close=${close} />`)}
    ${
      mayChange &&
      html`<${ConfirmButton} look="small quiet" label="Remove ${name}" action="Remove" title="Remove ${name}?" onConfirm=${drop}
      warning="Every agent loses its tools, and its sign-in and secrets are deleted.${server.declared ? " Its table is taken out of scrubjay.toml." : ""}" />`
    }
  </div>`;
}

export function Servers({ query }) {
  const { admin } = useConfig();
  const servers = useGet("mcp-servers/", {}, { on: ["mcp_servers", "config"] });
  useArrival(query.arrived);
  const columns = {
    Server: (server) =>
      html`<strong class="clip">${server.server_name}</strong><small class="clip">${placeOf(server)}${server.declared && " · in scrubjay.toml"}</small>`,
    State: (server) => html`<${State} server=${server} />`,
    "Given to": (server) => count(server.agent_ids.length, "agent"),
    Actions: (server) => html`<${Actions} server=${server} admin=${admin} reload=${servers.reload} />`,
  };
  return html`<div class="intro">
      <p class="muted">A Model Context Protocol server brings tools from another program or service.</p>
      <${DialogButton} icon="add" look="primary" title="Add an MCP server" content=${(close) => html`<${ServerForm} admin=${admin} close=${close} />`}>Add a server<//>
    </div>
    ${admin === false && servers.data?.some((server) => server.declared) && html`<${AdminOnly} what="Some of these are" />`}
    <${Loaded} from=${servers} empty=${html`<${Empty} icon="tool" title="No MCP servers yet" />`}>
      ${(rows) => html`<${Table} label="MCP servers" rows=${rows} columns=${columns} />`}
    <//>`;
}
