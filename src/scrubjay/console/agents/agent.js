// One agent: its heading, and the tab that the address names.
import { path, withQuery } from "../lib/api.js";
import { words } from "../lib/format.js";
import { lazy } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Avatar, Tabs } from "../parts/labels.js";
import { Loaded } from "../parts/states.js";

const Chat = lazy(() => import("../chat/chat.js"), "Chat");
const Runs = lazy(() => import("../runs/list.js"), "Runs");
const RunContext = lazy(() => import("../runs/run-context.js"), "RunContext");
const Settings = lazy(() => import("./settings.js"), "Settings");

const TABS = ["chat", "runs", "context", "settings"];

function Tab({ agent, tab, query, reload }) {
  const conversation = query.conversation ?? "default";
  switch (tab) {
    case "runs":
      return html`<div class="page"><${Runs} agentId=${agent.id} /></div>`;
    case "context":
      return html`<${RunContext} user=${query.user} agentId=${agent.id} conversation=${conversation} />`;
    case "settings":
      return html`<${Settings} agent=${agent} reload=${reload} />`;
    default:
      return html`<${Chat} key=${conversation} agent=${agent} conversation=${conversation} at=${query.at} />`;
  }
}

export function AgentPage({ id, tab = "chat", query }) {
  const found = useGet(path`agents/${id}`, {}, { on: ["agents", "config"], agent: id, revision: tab });
  const agent = found.data;
  useTitle(agent?.name ?? "Agent");
  if (!agent) return html`<div class="page"><${Loaded} from=${found} /></div>`;
  const link = (name) =>
    withQuery(path`#/agents/${id}/${name}`, { user: query.user, conversation: query.conversation });
  return html`<div class="agent-head">
      <div class="named">
        <${Avatar} name=${agent.name} />
        <span><h1 class="clip">${agent.name}</h1><small class="clip">${agent.model}</small></span>
      </div>
      <${Tabs} label="Agent" tabs=${TABS.map((name) => [link(name), words(name), name === tab])} />
    </div>
    <${Tab} agent=${agent} tab=${tab} query=${query} reload=${found.reload} />`;
}
