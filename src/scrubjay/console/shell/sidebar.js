import { words } from "../lib/format.js";
import { access, signOut } from "../lib/key.js";
import { useGet } from "../lib/loading.js";
import { chatLink } from "../lib/route.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { mayQuit } from "../lib/unsaved.js";
import { Icon, Logo } from "../parts/icon.js";
import { Avatar } from "../parts/labels.js";
import { Rows } from "../parts/table.js";
import { AREAS } from "./areas.js";
import { ThemeButton } from "./theme.js";

function RecentAgents({ id }) {
  const query = { limit: 6, order_by: "last_run_completion", include_relationships: "tags" };
  const { data } = useGet("agents/", query, { on: ["agents", "runs"], gap: 1000 });
  if (!data?.length) return null;
  return html`<nav class="recent" aria-label="Recent agents">
    <small>Recent</small>
    <${Rows} look="" rows=${data}>
      ${(agent) => html`<a href=${chatLink(agent.id)} aria-current=${agent.id === id ? "page" : null}>
        <${Avatar} name=${agent.name} /><span class="clip">${agent.name}</span>
      </a>`}
    <//>
  </nav>`;
}

const MOST_COUNTED = 99;

/** How many requests wait for an answer, so that one is noticed from any page. */
function useWaiting() {
  const found = useGet("approvals", { limit: MOST_COUNTED + 1 }, { on: ["approvals"], gap: 1000 }).data?.length;
  return found > MOST_COUNTED ? `${MOST_COUNTED}+` : found || null;
}

export function Sidebar({ area, id }) {
  const [open, setOpen] = useState(false); // a phone has room for four areas, and the rest are under More
  useEffect(() => setOpen(false), [area, id]);
  const counts = { approvals: useWaiting() };
  const here = (each) => each === area && !(id && each === "agents");
  return html`<header class="sidebar ${open ? "open" : ""}" onKeyDown=${({ key }) => key === "Escape" && setOpen(false)}>
    <a class="brand" href="#/agents"><${Logo} /><span>Scrubjay</span></a>
    <nav class="areas" aria-label="Main">
      ${Object.keys(AREAS).map(
        (each) => html`<a href="#/${each}" aria-current=${here(each) ? "page" : null} onClick=${() => setOpen(false)}
        data-count=${counts[each]} aria-label=${counts[each] && `${words(each)}, ${counts[each]} waiting`}>
        <${Icon} name=${each} /><span>${words(each)}</span>
      </a>`,
      )}
    </nav>
    <${RecentAgents} id=${id} />
    <div class="preferences">
      <${ThemeButton} />
      ${access.value.key && html`<button type="button" onClick=${() => mayQuit() && signOut()}><${Icon} name="leave" /><span>Sign out</span></button>`}
    </div>
    <button type="button" class="more" aria-expanded=${open} onClick=${() => setOpen(!open)}>
      <${Icon} name=${open ? "close" : "more"} /><span>More</span>
    </button>
  </header>`;
}
