// A conversation, with the agent's memory beside it.

import { useAgentName } from "../agents/names.js";
import { path, withQuery } from "../lib/api.js";
import { needStyles } from "../lib/lazy.js";
import { useObserved } from "../lib/observable.js";
import { html, useEffect, useMemo, useState } from "../lib/ui.js";
import { Memory } from "../memory/memory.js";
import { Button } from "../parts/button.js";
import { Icon } from "../parts/icon.js";
import { Problem } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { Approval } from "./approval.js";
import { Composer } from "./composer.js";
import { Conversations } from "./conversations.js";
import { Session } from "./session.js";
import { Transcript } from "./transcript.js";

needStyles("chat");

const ENDINGS = { cancelled: "Stopped", max_steps: "It reached its limit of steps" };

/** What follows the last message: work under way, a question, or why the last run ended early. */
function Outcome({ session }) {
  const { running, run, details } = session.value;
  if (running) return html`<div class="working" role="status" aria-label="Working"><i /><i /><i /></div>`;
  const request = details?.pending_approval;
  if (request) return html`<${Approval} key=${request.id} session=${session} request=${request} />`;
  if (run?.status === "failed") {
    const message = html`${run.error?.message ?? "The run failed."} <a href=${path`#/runs/${run.id}`}>Show the run</a>`;
    return html`<${Problem} error=${{ message }} />`;
  }
  return ENDINGS[run?.stop_reason] && html`<div class="divider"><span>${ENDINGS[run.stop_reason]}</span></div>`;
}

export function Chat({ agent, conversation, at }) {
  const session = useMemo(() => new Session(agent.id, conversation), [agent.id, conversation]);
  const { details, window, running, error, revision } = useObserved(session);
  const [memoryShown, showMemory] = useState(false); // only where there is no room for both
  const speakerId = details?.active_agent_id ?? agent.id;
  const otherName = useAgentName(speakerId === agent.id ? null : speakerId);
  const speaker = { id: speakerId, name: speakerId === agent.id ? agent.name : otherName };
  const whose = details?.audience === "owner" ? null : details?.audience;
  const loaded = Boolean(window);
  useEffect(() => session.watch(), [session]);
  useEffect(() => {
    if (!at || !loaded) return;
    showMemory(false);
    session.showAround(at).catch((failure) => toast(failure.message, true));
  }, [at, loaded]);
  return html`<div class="chat ${memoryShown ? "memory-shown" : ""}">
    <div class="chat-bar">
      <${Conversations} session=${session} />
      ${
        speakerId !== agent.id &&
        html`<a class="badge info" href=${withQuery("#/swarm", { agent: agent.id, conversation })}>
        <${Icon} name="swarm" /><span class="clip">${speaker.name} is speaking</span>
      </a>`
      }
      <${Button} icon="memory" look="memory-switch" aria-pressed=${memoryShown} onClick=${() => showMemory(!memoryShown)}>Memory<//>
    </div>
    <div class="talk">
      <${Transcript} session=${session} agent=${agent} at=${at}><${Outcome} session=${session} /><//>
      ${error && html`<div class="column"><${Problem} error=${error} retry=${() => session.sync()} /></div>`}
      ${
        whose
          ? html`<p class="column composing muted" role="note">This is the conversation of ${whose}. You can read it, but not write in it.</p>`
          : html`<${Composer} session=${session} name=${speaker.name} waiting=${!running && Boolean(details?.pending_approval)} />`
      }
    </div>
    <${Memory} owner=${agent} speaker=${speaker} conversation=${conversation} isolated=${details?.isolated_block_ids} revision=${revision} whose=${whose} />
  </div>`;
}
