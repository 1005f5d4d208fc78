// A user's conversations with all agents.
import { useAgentName } from "../agents/names.js";
import { titleOf } from "../chat/conversations.js";
import { usePages } from "../lib/loading.js";
import { chatLink } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { chatAsLink } from "./chat-as.js";

const AgentName = ({ id }) => useAgentName(id);

const COLUMNS = {
  Conversation: (each) => html`<div class="row">
    <a class="plain clip" href=${chatLink(each.agent_id, each.id)}>${titleOf(each)}</a>
    ${each.archived && html`<span class="badge">Archived</span>`}
  </div>`,
  Agent: (each) => html`<${AgentName} id=${each.agent_id} />`,
  "Last message": (each) => html`<${When} date=${each.last_message_at} otherwise="None" />`,
  Actions: (each) =>
    html`<div class="row end"><a class="button small" href=${chatAsLink(each.agent_id, each.user_id, each.id)}>Continue as this user</a></div>`,
};

export function UserConversations({ user }) {
  const query = { user_id: user.id, archive_status: "all", order_by: "last_message_at" };
  const pages = usePages("conversations/", query, { on: ["conversations"], gap: 1000 });
  return html`<${PagedTable} label="Conversations" pages=${pages} columns=${COLUMNS} empty=${html`<${Empty} icon="agents" title="No conversations yet" />`} />`;
}
