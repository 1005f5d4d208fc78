// The frame around every page, and which page an address shows.
import { access } from "../lib/key.js";
import { useObserved } from "../lib/observable.js";
import { route } from "../lib/route.js";
import { html, useEffect, useErrorBoundary, useRef } from "../lib/ui.js";
import { hasUnsaved } from "../lib/unsaved.js";
import { Empty, Problem } from "../parts/states.js";
import { Toasts } from "../parts/toasts.js";
import { AREAS } from "./areas.js";
import { Sidebar } from "./sidebar.js";
import { SignIn, SignInAgain } from "./sign-in.js";

function NoPage() {
  return html`<${Empty} icon="search" title="There is no such page"><a href="#/agents">Go to your agents</a><//>`;
}

function Page({ View, ...props }) {
  const [error, retry] = useErrorBoundary((fault) => reportError(fault));
  if (error) return html`<div class="page"><${Problem} error=${error} retry=${retry} /></div>`;
  return html`<${View} ...${props} />`;
}

export function App() {
  const { parts, query } = useObserved(route);
  const { needed, signedOut } = useObserved(access);
  const main = useRef();
  const [area = "agents", id, tab] = parts;
  const { page = NoPage, detail } = AREAS[area] ?? {};
  const focusMain = () => main.current?.focus();
  // A link that led here is gone, and would leave the keyboard at the top of the document.
  useEffect(() => {
    if (parts.length && document.activeElement === document.body) focusMain();
  }, [area, id]);
  if (needed && (signedOut || !hasUnsaved())) return html`<${SignIn} />`;
  return html`<div class="shell">
    <button type="button" class="button skip" onClick=${focusMain}>Skip to content</button>
    <${Sidebar} area=${area} id=${id} />
    <main ref=${main} tabindex="-1">
      <${Page} key=${detail ? `${area}/${id}` : area} View=${(id && detail) || page} id=${id} tab=${tab} query=${query} />
    </main>
    <${Toasts} />
    ${needed && html`<${SignInAgain} />`}
  </div>`;
}
