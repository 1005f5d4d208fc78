import { agentsChanged } from "../agents/names.js";
import { words } from "../lib/format.js";
import { access, signOut } from "../lib/key.js";
import { useGet } from "../lib/loading.js";
import { useObserved } from "../lib/observable.js";
import { chatLink } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Icon, Logo } from "../parts/icon.js";
import { Avatar } from "../parts/labels.js";
import { ThemeButton } from "./theme.js";

const AREAS = ["agents", "runs", "swarm", "automation"];

function RecentAgents({ id }) {
  const query = { limit: 8, order_by: "last_run_completion", include_relationships: "tags" };
  const { data } = useGet("agents/", query, { revision: useObserved(agentsChanged), every: 30_000 });
  if (!data?.length) return null;
  return html`<nav class="recent" aria-label="Recent agents">
    <small>Recent</small>
    ${data.map(
      (agent) => html`<a key=${agent.id} href=${chatLink(agent.id)} aria-current=${agent.id === id ? "page" : null}>
      <${Avatar} name=${agent.name} /><span class="clip">${agent.name}</span>
    </a>`,
    )}
  </nav>`;
}

export function Sidebar({ area, id }) {
  return html`<header class="sidebar">
    <a class="brand" href="#/agents"><${Logo} /><span>Scrubjay</span></a>
    <nav class="areas" aria-label="Main">
      ${AREAS.map(
        (each) => html`<a href="#/${each}" aria-current=${each === area && !(id && each === "agents") ? "page" : null}>
        <${Icon} name=${each} /><span>${words(each)}</span>
      </a>`,
      )}
    </nav>
    <${RecentAgents} id=${id} />
    <div class="preferences">
      <${ThemeButton} />
      ${access.value.key && html`<button type="button" onClick=${signOut}><${Icon} name="key" /><span>Sign out</span></button>`}
    </div>
  </header>`;
}
