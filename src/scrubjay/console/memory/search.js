// Search over what was said and what was archived.
import { linkTo, openedHit } from "../chat/links.js";
import { Marked, patternOf, rangesIn } from "../chat/marked.js";
import { post } from "../lib/api.js";
import { follow } from "../lib/changes.js";
import { needStyles } from "../lib/lazy.js";
import { useSettled } from "../lib/loading.js";
import { route } from "../lib/route.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { SearchBox } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";

needStyles("memory");
needStyles("search");

const SPEAKERS = { user_message: "User", assistant_message: "Agent", system_message: "System" };
const LIMIT = 10;

// A hit in another conversation draws the panel anew, and the search should still be there.
const lastTyped = new Map();

/** The hits of all the `bodies`, which are asked again whenever records of that kind change. */
function useHits(kind, bodies) {
  const key = JSON.stringify(bodies);
  const [state, setState] = useState({});
  const [reloads, setReloads] = useState(0);
  useEffect(() => {
    const control = new AbortController();
    const read = async () => {
      const outcome = await Promise.all(bodies.map((body) => post(`${kind}/search`, { ...body, limit: LIMIT }))).then(
        (lists) => ({ data: lists.flat() }),
        (error) => ({ error }),
      );
      if (!control.signal.aborted) setState({ key, ...outcome });
    };
    follow(read, { on: [kind], gap: 1000 }, control.signal);
    return () => control.abort();
  }, [key, reloads]);
  return { ...(state.key === key && state), reload: () => setReloads(reloads + 1) };
}

function PassageHit({ hit, query }) {
  const { created_at: date, tags } = hit.passage;
  return html`<div class="card hit">
    <p dir="auto"><${Marked} text=${hit.snippet} pattern=${patternOf(hit, query)} /></p>
    <div class="row wrap tight">
      <small><${When} date=${date} /></small>${tags.map((tag) => html`<span class="badge">${tag}</span>`)}
    </div>
  </div>`;
}

function MessageHit({ hit, query, whose }) {
  const { user } = route.value.query;
  const speaking = user && whose === `user:${user}` ? user : null;
  // Somebody else's main conversation has to be named, since "default" is that of whoever is speaking.
  const conversation = hit.conversation_is_default && (speaking || !whose) ? "default" : hit.conversation_id;
  const link = linkTo({ agentId: hit.conversation_agent_id, user: speaking }, conversation, hit.message_id);
  const pattern = patternOf(hit, query);
  const open = () => openedHit.set({ id: hit.message_id, matchesIn: (element) => rangesIn(element, pattern) });
  return html`<a class="card hit" href=${link} onClick=${open}>
    <p dir="auto"><${Marked} text=${hit.snippet} pattern=${pattern} /></p>
    <small>${SPEAKERS[hit.message_type]} · <${When} date=${hit.created_at} /></small>
  </a>`;
}

function Results({ ownerId, agentId, whose, query }) {
  const asked = (id) => ({ agent_id: id, audience: whose, query });
  const messages = useHits("messages", [{ ...asked(ownerId), include_handoffs: true }]);
  // After a handoff, what the speaker saves goes to the owner's archive, and it also reads its own.
  const passages = useHits("passages", [...new Set([ownerId, agentId ?? ownerId])].map(asked));
  const distinct = (hits) => [...new Map(hits.map((hit) => [hit.passage.id, hit])).values()];
  const nothing = html`<p class="muted">Nothing found.</p>`;
  return html`<section class="stack tight" aria-label="Found in the history">
      <h3>History</h3>
      <${Loaded} from=${messages} empty=${nothing}>
        ${(hits) => hits.map((hit) => html`<${MessageHit} key=${hit.message_id} hit=${hit} query=${query} whose=${whose} />`)}
      <//>
    </section>
    <section class="stack tight" aria-label="Found in the archive">
      <h3>Archive</h3>
      <${Loaded} from=${passages} empty=${nothing}>
        ${(hits) => distinct(hits).map((hit) => html`<${PassageHit} key=${hit.passage.id} hit=${hit} query=${query} />`)}
      <//>
    </section>`;
}

export function Search(props) {
  const scope = `${props.ownerId} ${props.whose ?? ""}`;
  const [typed, setTyped] = useState(lastTyped.get(scope) ?? "");
  const query = useSettled(typed.trim());
  function type(text) {
    lastTyped.set(scope, text);
    setTyped(text);
  }
  return html`<${SearchBox} label="Search history and archive" value=${typed} onChange=${type} />
    ${query ? html`<${Results} ...${props} query=${query} />` : html`<${Empty} title="Find what was said or saved">Search by words, by meaning or by a date.<//>`}`;
}
