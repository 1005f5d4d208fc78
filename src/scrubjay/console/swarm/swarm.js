// Who can hand a conversation to whom, and who has it now.
import { ConversationSelect } from "../chat/conversations.js";
import { path, post, withQuery } from "../lib/api.js";
import { useGet } from "../lib/loading.js";
import { chatLink, go, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Select } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { SwarmGraph } from "./graph.js";

const WAYS = { triage: "The first agent", back: "The previous agent" };

function Swarm({ swarm, query }) {
  const names = new Map(swarm.agents.map(({ id, name }) => [id, name]));
  const root = swarm.agents.find(({ id }) => !swarm.edges.some(({ to }) => to === id)) ?? swarm.agents[0];
  const agent = names.has(query.agent) ? query.agent : root.id;
  const conversation = query.conversation ?? "default";
  const address = withQuery(path`conversations/${conversation}/navigation`, { agent_id: agent });
  const state = useGet(address, {}, { on: ["conversations"] });
  const activeId = state.data?.active_agent_id;
  const show = (wanted) => go(withQuery("#/swarm", wanted));
  const move = (to) =>
    post(address, { to })
      .catch((error) => toast(error.message, true))
      .then(state.reload);
  const columns = {
    From: (edge) => html`<strong>${names.get(edge.from)}</strong>`,
    To: (edge) => names.get(edge.to) ?? html`<span class="muted">${WAYS[edge.kind] ?? edge.kind}</span>`,
    Tool: (edge) => html`<code>${edge.tool}</code>`,
    When: (edge) => edge.description,
  };
  const labelled = (text, control) =>
    html`<div class="field"><small aria-hidden="true">${text}</small>${control}</div>`;
  return html`<div class="row wrap bottom">
      ${labelled("First agent", html`<${Select} label="First agent" value=${agent} options=${[...names]} onChange=${(id) => show({ agent: id })} />`)}
      ${labelled("Conversation", html`<${ConversationSelect} agentId=${agent} value=${conversation} onChange=${(id) => show({ agent, conversation: id })} />`)}
      ${labelled("In charge", html`<${Select} label="In charge" value=${activeId} options=${[...names]} onChange=${move} />`)}
      <a class="button" href=${chatLink(agent, conversation)}>Open the chat</a>
    </div>
    <${SwarmGraph} swarm=${swarm} firstId=${agent} activeId=${activeId} />
    <div class="row between baseline"><h2>Handoffs</h2><small>A dashed arrow is a way back.</small></div>
    <${Table} label="Handoffs" rows=${swarm.edges} columns=${columns} />`;
}

export function SwarmPage({ query }) {
  useTitle("Swarm");
  const empty = html`<${Empty} icon="swarm" title="No handoffs yet">
    Let one agent hand a conversation to another with <code>[[agents.NAME.navigation]]</code> in scrubjay.toml, and the graph appears here.
  <//>`;
  return html`<div class="page">
    <h1>Swarm</h1>
    <${Loaded} from=${useGet("swarm", {}, { on: ["agents", "config"] })}>${(swarm) => (swarm.edges.length ? html`<${Swarm} swarm=${swarm} query=${query} />` : empty)}<//>
  </div>`;
}
