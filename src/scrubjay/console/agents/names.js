// Agents' names by id, for the many replies that carry only the id.
import { get, path } from "../lib/api.js";
import { Observable, useObserved } from "../lib/observable.js";
import { chatLink } from "../lib/route.js";
import { heard } from "../lib/stream.js";
import { html, useEffect, useState } from "../lib/ui.js";

const names = new Map();

const renamed = new Observable(0);

heard.subscribe((changes) => {
  const changed = changes.filter(({ kind }) => kind === "agents");
  for (const id of names.keys()) if (changed.some((each) => (each.agent_id ?? id) === id)) names.delete(id);
  if (changed.length) renamed.set(renamed.value + 1);
});

function nameOf(id) {
  const failed = (error) => {
    names.delete(id);
    return error.status === 404 ? "Deleted agent" : id;
  };
  if (!names.has(id))
    names.set(
      id,
      get(path`agents/${id}`, { include_relationships: "tags" }).then((agent) => agent.name, failed),
    );
  return names.get(id);
}

export function useAgentName(id) {
  const [found, setFound] = useState({});
  useEffect(() => {
    if (id) nameOf(id).then((name) => setFound((old) => ({ ...old, [id]: name })));
  }, [id, useObserved(renamed)]);
  return found[id] ?? "…";
}

export function AgentLink({ id, conversation }) {
  const name = useAgentName(id);
  return id ? html`<a class="plain" href=${chatLink(id, conversation)}>${name}</a>` : "–";
}
