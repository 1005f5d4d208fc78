// One agent: its heading, and the tab that the address names.
import { Chat } from "../chat/chat.js";
import { path, withQuery } from "../lib/api.js";
import { words } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Avatar, Tabs } from "../parts/labels.js";
import { Loaded } from "../parts/states.js";
import { Runs } from "../runs/list.js";
import { RunContext } from "../runs/run-context.js";
import { Settings } from "./settings.js";

const TABS = ["chat", "runs", "context", "settings"];

function Tab({ agent, tab, query, reload }) {
  const conversation = query.conversation ?? "default";
  switch (tab) {
    case "runs":
      return html`<div class="page"><${Runs} agentId=${agent.id} /></div>`;
    case "context":
      return html`<${RunContext} agentId=${agent.id} conversation=${conversation} />`;
    case "settings":
      return html`<${Settings} agent=${agent} reload=${reload} />`;
    default:
      return html`<${Chat} key=${conversation} agent=${agent} conversation=${conversation} at=${query.at} />`;
  }
}

export function AgentPage({ id, tab = "chat", query }) {
  const found = useGet(path`agents/${id}`, {}, { revision: tab });
  const agent = found.data;
  useTitle(agent?.name ?? "Agent");
  if (!agent) return html`<div class="page"><${Loaded} from=${found} /></div>`;
  const link = (name) => withQuery(path`#/agents/${id}/${name}`, { conversation: query.conversation });
  return html`<div class="agent-head">
      <div class="named">
        <${Avatar} name=${agent.name} />
        <span><h1 class="clip">${agent.name}</h1><small class="clip">${agent.model}</small></span>
      </div>
      <${Tabs} label="Agent" tabs=${TABS.map((name) => [link(name), words(name), name === tab])} />
    </div>
    <${Tab} agent=${agent} tab=${tab} query=${query} reload=${found.reload} />`;
}
