// A conversation, with the agent's memory beside it.
import { useAgentName } from "../agents/names.js";
import { withQuery } from "../lib/api.js";
import { needStyles } from "../lib/lazy.js";
import { useObserved } from "../lib/observable.js";
import { go, route } from "../lib/route.js";
import { html, useEffect, useMemo, useState } from "../lib/ui.js";
import { Memory } from "../memory/memory.js";
import { Button } from "../parts/button.js";
import { Icon } from "../parts/icon.js";
import { Empty, Problem } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { useDrop } from "./attachments.js";
import { Composer } from "./composer.js";
import { Conversations } from "./conversations.js";
import { linkTo, openedHit } from "./links.js";
import { Session } from "./session.js";
import { ReadOnly, SpeakingAs } from "./speaking-as.js";
import { Transcript } from "./transcript.js";

needStyles("chat");

/** Brings the message `at` into the window, again at each click on its hit. Gives what the transcript should show. */
function useFound(session, at, onOpen) {
  const opened = useObserved(openedHit);
  const hit = opened?.id === at ? opened : null;
  const loaded = Boolean(session.value.window);
  const [found, setFound] = useState(null);
  useEffect(() => {
    if (!at || !loaded) return;
    onOpen();
    session.showAround(at).then(
      () => setFound({ ...hit, id: at }),
      (error) => toast(error.status === 404 ? "That message has been deleted." : error.message, true),
    );
  }, [at, loaded, hit]);
  return found?.id === at ? found : null;
}

function Conversation({ agent, conversation, user, at }) {
  const session = useMemo(() => new Session(agent.id, conversation, user), []);
  const { details, running, error, gone, revision } = useObserved(session);
  const [memoryShown, showMemory] = useState(false); // only where there is no room for both
  const speakerId = details?.active_agent_id ?? agent.id;
  const otherName = useAgentName(speakerId === agent.id ? null : speakerId);
  const speaker = { id: speakerId, name: speakerId === agent.id ? agent.name : otherName };
  const own = user ? `user:${user}` : "owner";
  const audience = details?.audience ?? own;
  const writable = audience === own && !gone;
  const found = useFound(session, at, () => showMemory(false));
  const [dropping, dropZone] = useDrop(writable && session.draft.attach);
  useEffect(() => session.watch(), []);
  // A link may name the agent that took the conversation over, or a main conversation by its id.
  const proper =
    details &&
    linkTo({ agentId: details.agent_id, user }, writable && details.is_default ? "default" : conversation, at);
  useEffect(() => {
    if (proper && proper !== linkTo(session, conversation, at)) go(proper, { replace: true });
  }, [proper]);
  const composer = html`<${Composer} session=${session} name=${speaker.name} waiting=${!running && Boolean(details?.pending_approval)}>
    <${SpeakingAs} session=${session} />
  <//>`;
  const talk = html`<${Transcript} session=${session} agent=${agent} found=${found} writable=${writable} />
    ${error && html`<div class="column"><${Problem} error=${error} retry=${() => session.sync()} /></div>`}
    ${writable ? composer : details && html`<${ReadOnly} session=${session} details=${details} />`}`;
  const unsent = session.draft.value.text;
  const missing = html`<${Empty} icon="agents" title="This conversation isn't here">
    It may have been deleted. <a href=${linkTo(session)}>Open the main conversation</a>
    ${unsent && html`<p>You had not sent this:</p><p class="prose">${unsent}</p>`}
  <//>`;
  return html`<div class="chat ${memoryShown ? "memory-shown" : ""} ${user ? "as-user" : ""}">
    <div class="chat-bar">
      <${Conversations} session=${session} writable=${writable} />
      ${
        speakerId !== agent.id &&
        html`<a class="badge info" href=${withQuery("#/swarm", { agent: agent.id, conversation: user ? details.id : conversation })}>
        <${Icon} name="swarm" /><span class="clip">${speaker.name} is speaking</span>
      </a>`
      }
      <${Button} icon="memory" look="memory-switch" aria-pressed=${memoryShown} onClick=${() => showMemory(!memoryShown)}>Memory<//>
    </div>
    <div class="talk ${dropping ? "dropping" : ""}" ...${dropZone}>${gone ? missing : talk}</div>
    <${Memory} owner=${agent} speaker=${speaker} conversation=${gone ? "default" : conversation} isolated=${details?.isolated_block_ids}
      revision=${revision} whose=${audience === "owner" ? null : audience} />
  </div>`;
}

export function Chat(props) {
  const user = useObserved(route).query.user || undefined;
  return html`<${Conversation} key=${JSON.stringify([props.agent.id, props.conversation, user])} ...${props} user=${user} />`;
}
