import { lazy, needStyles } from "../lib/lazy.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Tabs } from "../parts/labels.js";

needStyles("admin");

const Editor = lazy(() => import("./editor.js"), "Editor");
const VIEWS = new Map([
  ["python", ["Python", lazy(() => import("./python.js"), "PythonTools")]],
  ["servers", ["MCP servers", lazy(() => import("./servers.js"), "Servers")]],
  ["skills", ["Skills", lazy(() => import("./skills.js"), "Skills")]],
  ["secrets", ["Secrets", lazy(() => import("./secrets.js"), "Secrets")]],
]);

/** #/tools/python/ID is the editor, and the id `new` a tool that is yet to be saved. */
export function ToolsPage({ id, tab, query }) {
  const shown = VIEWS.has(id) ? id : "python";
  const [title, View] = VIEWS.get(shown);
  useTitle(shown === "python" ? "Tools" : title);
  return html`<div class="page">
    <h1>Tools</h1>
    <${Tabs} label="Tools" tabs=${[...VIEWS].map(([name, [text]]) => [`#/tools/${name}`, text, name === shown])} />
    ${shown === "python" && tab ? html`<${Editor} key=${tab} id=${tab} />` : html`<${View} query=${query} />`}
  </div>`;
}
