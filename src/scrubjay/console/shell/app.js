// The frame around every page, and which page an address shows.
import { AgentPage } from "../agents/agent.js";
import { AgentsPage } from "../agents/list.js";
import { AutomationPage } from "../automation/automation.js";
import { access } from "../lib/key.js";
import { useObserved } from "../lib/observable.js";
import { route } from "../lib/route.js";
import { html, useEffect, useErrorBoundary, useRef } from "../lib/ui.js";
import { Empty, Problem } from "../parts/states.js";
import { Toasts } from "../parts/toasts.js";
import { RunsPage } from "../runs/list.js";
import { RunPage } from "../runs/run.js";
import { SwarmPage } from "../swarm/swarm.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";

function Page({ area, id, tab, query }) {
  const [error, retry] = useErrorBoundary((fault) => reportError(fault));
  if (error) return html`<div class="page"><${Problem} error=${error} retry=${retry} /></div>`;
  switch (area) {
    case "agents":
      return id ? html`<${AgentPage} id=${id} tab=${tab} query=${query} />` : html`<${AgentsPage} />`;
    case "runs":
      return id ? html`<${RunPage} id=${id} />` : html`<${RunsPage} />`;
    case "swarm":
      return html`<${SwarmPage} query=${query} />`;
    case "automation":
      return html`<${AutomationPage} tab=${id} />`;
    default:
      return html`<${Empty} icon="search" title="There is no such page"><a href="#/agents">Go to your agents</a><//>`;
  }
}

export function App() {
  const { parts, query } = useObserved(route);
  const { needed } = useObserved(access);
  const main = useRef();
  const [area = "agents", id, tab] = parts;
  const focusMain = () => main.current?.focus();
  // A link that led here is gone, and would leave the keyboard at the top of the document.
  useEffect(() => {
    if (parts.length && document.activeElement === document.body) focusMain();
  }, [area, id]);
  if (needed) return html`<${SignIn} />`;
  return html`<div class="shell">
    <button type="button" class="button skip" onClick=${focusMain}>Skip to content</button>
    <${Sidebar} area=${area} id=${id} />
    <main ref=${main} tabindex="-1">
      <${Page} key=${area === "automation" ? area : `${area}/${id}`} area=${area} id=${id} tab=${tab} query=${query} />
    </main>
    <${Toasts} />
  </div>`;
}
