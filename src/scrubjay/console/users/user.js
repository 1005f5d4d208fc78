// One user: their heading, and the tab that the address names.
import { path, withQuery } from "../lib/api.js";
import { words } from "../lib/format.js";
import { lazy } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Avatar, Tabs } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { ChatAsButton } from "./chat-as.js";

const TABS = {
  memory: lazy(() => import("./memory.js"), "UserMemory"),
  conversations: lazy(() => import("./conversations.js"), "UserConversations"),
  settings: lazy(() => import("./settings.js"), "UserSettings"),
};

export function UserPage({ id, tab, query }) {
  const found = useGet(path`users/${id}`, {}, { on: ["users", "agents"], gap: 1000 });
  const user = found.data;
  useTitle(user?.name ?? id);
  if (found.error?.status === 404)
    return html`<div class="page"><${Empty} icon="users" title="Nothing is held about ${id}"><a href="#/users">Go to the users</a><//></div>`;
  if (!user) return html`<div class="page"><${Loaded} from=${found} /></div>`;
  const current = Object.hasOwn(TABS, tab) ? tab : "memory";
  const agent = user.agents.find((each) => each.id === query.agent) ?? user.agents[0];
  const link = (name) => withQuery(path`#/users/${id}/${name}`, { agent: query.agent });
  return html`<div class="page">
    <div class="row between wrap">
      <div class="named">
        <${Avatar} name=${user.name ?? id} />
        <span><h1 class="clip">${user.name ?? id}</h1>${user.name && html`<small class="clip">${id}</small>`}</span>
      </div>
      <${ChatAsButton} user=${user} preferred=${agent} />
    </div>
    <${Tabs} label="User" tabs=${Object.keys(TABS).map((name) => [link(name), words(name), name === current])} />
    <${TABS[current]} user=${user} agent=${agent} reload=${found.reload} />
  </div>`;
}
