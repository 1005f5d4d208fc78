// Who can hand a conversation to whom, and who has it now.
import { useAgentName } from "../agents/names.js";
import { ConversationSelect } from "../chat/conversations.js";
import { path, post, withQuery } from "../lib/api.js";
import { count } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { chatLink, go, useTitle } from "../lib/route.js";
import { html, useMemo } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Select } from "../parts/form.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { SwarmGraph } from "./graph.js";
import { HandoffForm } from "./handoff-form.js";
import { Handoffs } from "./handoffs.js";

const show = (wanted) => go(withQuery("#/swarm", wanted));
const labelled = (text, control) => html`<div class="field"><small aria-hidden="true">${text}</small>${control}</div>`;

/** The part of the graph that a conversation with this agent can reach. */
function swarmFrom({ agents, edges, broken }, firstId) {
  const reached = new Set([firstId]);
  for (const id of reached) for (const { from, to } of edges) if (from === id && to) reached.add(to);
  const order = [...reached];
  return {
    agents: order.flatMap((id) => agents.find((agent) => agent.id === id) ?? []),
    edges: order.flatMap((id) => [...edges, ...broken].filter(({ from }) => from === id)),
  };
}

/** Each agent that has a handoff, with its swarm. The largest come first. */
function startsOf(all) {
  return all.agents
    .map((agent) => ({ agent, swarm: swarmFrom(all, agent.id) }))
    .filter(({ swarm }) => swarm.edges.length)
    .sort((one, other) => other.swarm.agents.length - one.swarm.agents.length);
}

function Conversation({ swarm, firstId, conversation, children }) {
  const address = withQuery(path`conversations/${conversation}/navigation`, { agent_id: firstId });
  const state = useGet(address, {}, { on: ["conversations"], agent: firstId });
  const activeId = state.error ? undefined : state.data?.active_agent_id;
  // Whoever is in charge may have lost the handoff that led to them.
  const activeName = useAgentName(activeId);
  const options = new Map(swarm.agents.map(({ id, name }) => [id, name]));
  if (!options.has(activeId)) options.set(activeId ?? "", activeId ? activeName : "Unknown");
  const move = (to) => post(address, { to }).finally(state.reload);
  return html`<div class="row wrap bottom">
      ${children}
      ${labelled("Conversation", html`<${ConversationSelect} agentId=${firstId} value=${conversation} onChange=${(id) => show({ agent: firstId, conversation: id })} />`)}
      ${labelled("In charge", html`<${Select} label="In charge" value=${activeId ?? ""} options=${[...options]} disabled=${!activeId} onChange=${move} />`)}
      <a class="button" href=${chatLink(firstId, conversation)}>Open the chat</a>
    </div>
    <${Problem} error=${state.error} retry=${state.reload} />
    <${SwarmGraph} swarm=${swarm} firstId=${firstId} activeId=${activeId} />`;
}

function Swarm({ all, query, reload }) {
  const starts = useMemo(() => startsOf(all), [all]);
  const chosen = query.agent ? starts.find(({ agent }) => agent.id === query.agent) : starts[0];
  if (!chosen)
    return html`<${Empty} icon="swarm" title="This agent has no handoffs"><a href="#/swarm">Show those that do</a><//>`;
  const { agent, swarm } = chosen;
  const options = starts.map((each) => [
    each.agent.id,
    `${each.agent.name} (${count(each.swarm.agents.length, "agent")})`,
  ]);
  return html`<${Conversation} swarm=${swarm} firstId=${agent.id} conversation=${(query.agent && query.conversation) || "default"}>
      ${labelled("First agent", html`<${Select} label="First agent" value=${agent.id} options=${options} onChange=${(id) => show({ agent: id })} />`)}
    <//>
    <${Handoffs} key=${agent.id} swarm=${swarm} reload=${reload} />`;
}

export function SwarmPage({ query }) {
  useTitle("Swarm");
  const found = useGet("swarm", {}, { on: ["agents", "config"] });
  const empty = html`<${Empty} icon="swarm" title="No handoffs yet">A handoff lets one agent put another in charge of a conversation.<//>`;
  /** A handoff of another swarm would otherwise be out of sight. */
  function reveal(from) {
    const first = query.agent ?? (found.data && startsOf(found.data)[0]?.agent.id);
    const inSight = found.data && swarmFrom(found.data, first).agents.some(({ id }) => id === from.id);
    if (!inSight) go(withQuery("#/swarm", { agent: from.id }), { replace: true });
    found.reload();
  }
  const form = (close) => {
    const done = (from) => {
      close();
      if (from) reveal(from);
    };
    return html`<${HandoffForm} done=${done} />`;
  };
  return html`<div class="page">
    <div class="row between">
      <h1>Swarm</h1><${DialogButton} icon="add" look="primary" title="New handoff" content=${form}>New handoff<//>
    </div>
    <${Loaded} from=${found}>${(all) => (all.edges.length + all.broken.length ? html`<${Swarm} all=${all} query=${query} reload=${found.reload} />` : empty)}<//>
  </div>`;
}
