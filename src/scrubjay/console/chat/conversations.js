// Choosing, starting, forking, renaming and deleting an agent's conversations.
import { patch, post, remove, withQuery } from "../lib/api.js";
import { dateTime } from "../lib/format.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { chatLink, go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Field, Form, SearchBox, Select } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

const RECENT = 30;

const owners = (agentId) => ({ agent_id: agentId, owner_only: true, order_by: "last_message_at" });
const titleOf = (conversation) => conversation.summary || conversation.session_key || dateTime(conversation.created_at);

export async function fork(session, messageId) {
  const made = await post(session.address("/fork"), { message_id: messageId });
  go(chatLink(session.agentId, made.id));
  toast("Forked. The original is unchanged.");
}

function Finder({ agentId }) {
  const [typed, setTyped] = useState("");
  const query = { ...owners(agentId), summary_search: useSettled(typed.trim()) };
  const pages = usePages("conversations/", query, { size: 10, local: true, on: ["conversations"] });
  return html`<div class="stack">
    <${SearchBox} label="Search titles" value=${typed} onChange=${setTyped} />
    <${Loaded} from=${pages} empty=${html`<${Empty} title="No such conversation" />`}>
      ${(found) =>
        html`<ul class="card rows">${found.map(
          (each) => html`<li key=${each.id}>
        <a class="plain grow clip" href=${chatLink(agentId, each.id)}>${titleOf(each)}</a>
        <small><${When} date=${each.last_message_at} /></small>
      </li>`,
        )}</ul>`}
    <//>
    <${Pager} pages=${pages} />
  </div>`;
}

/** The recent conversations. `details` is the chosen one, which need not be among them. */
export function ConversationSelect({ agentId, value, details, onChange, findable }) {
  const recent =
    useGet("conversations/", { ...owners(agentId), limit: RECENT }, { on: ["conversations"], agent: agentId }).data ??
    [];
  const titles = new Map([["default", "Main conversation"], ...recent.map((each) => [each.id, titleOf(each)])]);
  if (value !== "default") titles.set(value, details ? titleOf(details) : (titles.get(value) ?? "Conversation"));
  return html`<${Select} label="Conversation" value=${value} options=${[...titles]} onChange=${onChange} />
    ${
      findable &&
      recent.length === RECENT &&
      html`<${DialogButton} icon="search" look="quiet" label="Find a conversation"
      title="Conversations" content=${() => html`<${Finder} agentId=${agentId} />`} />`
    }`;
}

export function Conversations({ session }) {
  const {
    agentId,
    conversationId,
    value: { details },
  } = session;
  const open = (id) => go(chatLink(agentId, id));
  const start = async () => open((await post(withQuery("conversations/", { agent_id: agentId }))).id);
  const rename = ({ title }) => patch(session.address(), { summary: title }).then(() => session.reloadDetails());
  const renaming = (close) => html`<${Form} onCancel=${close} onSubmit=${(fields) => rename(fields).then(close)}>
    <${Field} label="Title" name="title" defaultValue=${details?.summary ?? ""} />
  <//>`;
  return html`<div class="row tight conversations">
    <${ConversationSelect} findable agentId=${agentId} value=${conversationId} details=${details} onChange=${open} />
    <${Button} icon="add" look="quiet" label="New conversation" onClick=${start} />
    <${Button} icon="fork" look="quiet" label="Fork this conversation" onClick=${() => fork(session)} />
    ${
      conversationId !== "default" &&
      html`
      <${DialogButton} icon="edit" look="quiet" label="Rename this conversation" title="Rename" content=${renaming} />
      <${ConfirmButton} look="quiet" label="Delete this conversation" title="Delete this conversation?"
        warning="Its messages go with it. The agent's memory stays." onConfirm=${() => remove(session.address()).then(() => open())} />`
    }
  </div>`;
}
