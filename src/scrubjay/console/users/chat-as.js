// Opens a chat in which the operator speaks as a user.
import { path, withQuery } from "../lib/api.js";
import { useGet, useSettled } from "../lib/loading.js";
import { go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form, SearchBox } from "../parts/form.js";
import { Empty, Loaded } from "../parts/states.js";

const MAX_LISTED = 50;

export const chatAsLink = (agentId, user, conversation) => withQuery(path`#/agents/${agentId}`, { user, conversation });

function ChatAs({ user, preferred, onCancel }) {
  const [typed, setTyped] = useState("");
  const search = useSettled(typed.trim());
  const found = useGet(
    "agents/",
    { query_text: search, include_relationships: "tags", limit: MAX_LISTED },
    { keep: true },
  );
  const first = preferred && !search ? [preferred] : [];
  const agents = found.data && [...first, ...found.data.filter(({ id }) => id !== first[0]?.id)];
  function open(fields) {
    if (!fields.agent) throw new Error("Choose an agent.");
    go(chatAsLink(fields.agent, user?.id ?? fields.user));
  }
  return html`<${Form} action="Open the chat" guard=${false} onSubmit=${open} onCancel=${onCancel}>
    ${!user && html`<${Field} label="User id" name="user" required maxlength="200" hint="A new id makes a new user, at their first message." />`}
    ${(typed || search || found.data?.length === MAX_LISTED) && html`<${SearchBox} label="Search agents" value=${typed} onChange=${setTyped} />`}
    <${Loaded} from=${{ ...found, data: agents }} empty=${html`<${Empty} title="No agent found" />`}>
      ${() => html`<${Field} label="Agent" name="agent" as="select">${agents.map(({ id, name }) => html`<option key=${id} value=${id}>${name}</option>`)}<//>`}
    <//>
    <small>What you write is kept as this user's own words, and the agent remembers it of them.</small>
  <//>`;
}

/** With no `user`, it asks for an id. `preferred` is the agent to offer first. */
export function ChatAsButton({ user, preferred }) {
  const text = user ? "Chat as this user" : "Chat as a user";
  return html`<${DialogButton} icon="agents" title=${text} content=${(close) => html`<${ChatAs} user=${user} preferred=${preferred} onCancel=${close} />`}>${text}<//>`;
}
