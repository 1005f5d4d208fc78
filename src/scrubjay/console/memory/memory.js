// The panel beside the chat. It shows the memory of the conversation's audience, and the blocks of the agent that is speaking.
import { path } from "../lib/api.js";
import { html } from "../lib/ui.js";
import { ContextBar } from "./context-bar.js";
import { ForgetButton, MemoryViews } from "./views.js";

function Whose({ audience }) {
  const userId = audience.startsWith("user:") && audience.slice("user:".length);
  return html`<small>What the agent knows of ${userId ? html`<a href=${path`#/users/${userId}`}>${userId}</a>` : audience}</small>`;
}

export function Memory({ owner, speaker, conversation, isolated, revision, whose }) {
  return html`<aside class="memory stack" aria-label="Memory">
    <div class="row between">
      <h2 class="clip">${speaker.id === owner.id ? "Memory" : `Memory of ${speaker.name}`}</h2>
      <${ForgetButton} agentId=${owner.id} whose=${whose} look="quiet small" />
    </div>
    ${whose && html`<${Whose} audience=${whose} />`}
    <${ContextBar} agentId=${owner.id} conversation=${conversation} whose=${whose} revision=${revision} />
    <${MemoryViews} owner=${owner} speaker=${speaker} whose=${whose} isolated=${isolated} revision=${revision} />
  </aside>`;
}
