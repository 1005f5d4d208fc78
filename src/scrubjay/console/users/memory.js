// What one agent knows of a user.
import { useGet } from "../lib/loading.js";
import { changeQuery } from "../lib/route.js";
import { html, useEffect } from "../lib/ui.js";
import { Block } from "../memory/blocks.js";
import { ForgetButton, MemoryViews } from "../memory/views.js";
import { Select } from "../parts/form.js";
import { Empty, Problem } from "../parts/states.js";

/** Values that are stored under this agent for blocks that it doesn't hold. */
function OtherValues({ agentId, whose, held }) {
  const {
    data = [],
    error,
    reload,
  } = useGet("blocks/", { scope_agent_id: agentId, audience: whose, limit: 500 }, { on: ["blocks"] });
  const others = data.filter((block) => !held.some(({ id }) => id === block.id));
  return html`<${Problem} error=${error} retry=${reload} />
    ${others.length > 0 && html`<small>Also stored: by agents that took a conversation over, in isolated conversations, or in blocks since removed</small>`}
    ${others.map((block) => html`<${Block} key=${block.id} place=${{ audience: whose }} block=${{ ...block, scope: "user" }} reload=${reload} />`)}`;
}

export function UserMemory({ user, agent }) {
  const choose = (id) => changeQuery({ agent: id });
  // In the address, so that an agent which meets this user later doesn't take the page over.
  useEffect(() => void (agent && choose(agent.id)), [agent?.id]);
  if (!agent) return html`<${Empty} icon="memory" title="No agent has met this user yet" />`;
  const whose = `user:${user.id}`;
  return html`<section class="stack user-memory" aria-label="Memory">
    <div class="row between wrap">
      <div class="row">
        <span class="muted whole">Known to</span>
        <${Select} label="Known to" value=${agent.id} options=${user.agents.map(({ id, name }) => [id, name])} onChange=${choose} />
      </div>
      <${ForgetButton} agentId=${agent.id} whose=${whose} />
    </div>
    <${MemoryViews} owner=${agent} whose=${whose} afterBlocks=${(held) => html`<${OtherValues} key=${agent.id} agentId=${agent.id} whose=${whose} held=${held} />`} />
  </section>`;
}
