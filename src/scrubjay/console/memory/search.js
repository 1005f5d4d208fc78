// Search over what was said and what was archived. With no query, it lists the archive.
import { path, post } from "../lib/api.js";
import { clipped } from "../lib/format.js";
import { usePages, useSettled } from "../lib/loading.js";
import { chatLink } from "../lib/route.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { SearchBox } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager } from "../parts/table.js";

const SPEAKERS = { user_message: "User", assistant_message: "Agent", system_message: "System" };

function useSearch(address, agentId, query) {
  const [state, setState] = useState({});
  useEffect(() => {
    let wanted = true;
    post(address, { agent_id: agentId, query, limit: 10 }).then(
      (data) => wanted && setState({ data }),
      (error) => wanted && setState({ error }),
    );
    return () => {
      wanted = false;
    };
  }, [agentId, query]);
  return state;
}

function Passage({ passage, snippet }) {
  return html`<div class="card hit">
    <p class="prose">${snippet ?? clipped(passage.text, 1000)}</p>
    <div class="row wrap tight">
      <small><${When} date=${passage.created_at} /></small>${passage.tags.map((tag) => html`<span class="badge">${tag}</span>`)}
    </div>
  </div>`;
}

function Results({ ownerId, agentId, query }) {
  const messages = useSearch("messages/search", ownerId, query);
  const passages = useSearch("passages/search", agentId, query);
  const nothing = html`<p class="muted">Nothing found.</p>`;
  return html`<section class="stack tight" aria-label="Found in the archive">
      <h3>Archive</h3>
      <${Loaded} from=${passages} empty=${nothing}>${(hits) => hits.map((hit) => html`<${Passage} ...${hit} />`)}<//>
    </section>
    <section class="stack tight" aria-label="Found in the history">
      <h3>History</h3>
      <${Loaded} from=${messages} empty=${nothing}>
        ${(hits) =>
          hits.map(
            (hit) => html`<a class="card hit" href=${chatLink(hit.agent_id, hit.conversation_id, hit.message_id)}>
          <p class="prose">${hit.snippet}</p>
          <small>${SPEAKERS[hit.message_type]} · <${When} date=${hit.created_at} /></small>
        </a>`,
          )}
      <//>
    </section>`;
}

function Archive({ agentId, revision }) {
  const pages = usePages(
    path`agents/${agentId}/archival-memory`,
    { order: "desc" },
    { size: 10, local: true, on: ["passages"], revision },
  );
  return html`<${Loaded} from=${pages} empty=${html`<${Empty} title="The archive is empty">The agent files things here to look up later.<//>`}>
      ${(passages) => html`<h3>Archive, newest first</h3>${passages.map((passage) => html`<${Passage} passage=${passage} />`)}`}
    <//>
    <${Pager} pages=${pages} />`;
}

export function Search(props) {
  const [typed, setTyped] = useState("");
  const query = useSettled(typed.trim());
  return html`<${SearchBox} label="Search history and archive" value=${typed} onChange=${setTyped} />
    ${query ? html`<${Results} ...${props} query=${query} />` : html`<${Archive} ...${props} />`}`;
}
