// Choosing, starting, forking, renaming and deleting an agent's conversations.
import { patch, post, remove, withQuery } from "../lib/api.js";
import { dateTime } from "../lib/format.js";
import { useGet, usePages, useSettled } from "../lib/loading.js";
import { go } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Field, Form, SearchBox, Select } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { linkTo } from "./links.js";

const RECENT = 30;

const listed = (agentId, user) => ({
  agent_id: agentId,
  order_by: "last_message_at",
  ...(user ? { user_id: user } : { owner_only: true }),
});

export const titleOf = ({ title, session_key: key, is_default: main, audience }) =>
  title ?? key ?? (main ? `Main conversation of ${audience.replace(/^user:/, "")}` : "New conversation");

export async function fork(session, messageId) {
  const made = await post(session.address("/fork"), { message_id: messageId });
  go(linkTo(session, made.id));
  toast("Forked. The original is unchanged.");
}

function Finder({ agentId, user, close }) {
  const [typed, setTyped] = useState("");
  const query = { ...listed(agentId, user), title_search: useSettled(typed.trim()) };
  const pages = usePages("conversations/", query, { size: 10, local: true, on: ["conversations"] });
  return html`<div class="stack">
    <${SearchBox} label="Search titles" value=${typed} onChange=${setTyped} />
    <${Loaded} from=${pages} empty=${html`<${Empty} title="No such conversation" />`}>
      ${(found) =>
        html`<ul class="card rows">${found.map(
          (each) => html`<li key=${each.id}>
        <a class="plain grow clip" href=${linkTo({ agentId, user }, each.id)} onClick=${close}>${titleOf(each)}</a>
        <small><${When} date=${each.last_message_at} /></small>
      </li>`,
        )}</ul>`}
    <//>
    <${Pager} pages=${pages} />
  </div>`;
}

/** The recent conversations of the owner, or of `user`. `details` is the chosen one, which need not be among them. */
export function ConversationSelect({ agentId, user, value, details, onChange, findable }) {
  const query = { ...listed(agentId, user), limit: RECENT };
  const recent =
    useGet("conversations/", query, { on: ["conversations", "messages"], agent: agentId, gap: 500 }).data ?? [];
  const known = new Map(recent.filter((each) => !each.is_default).map((each) => [each.id, each]));
  if (value !== "default" && details) known.set(value, details);
  const titles = [...known.values()].map(titleOf);
  const isShared = (title) => titles.indexOf(title) !== titles.lastIndexOf(title);
  const options = [...known].map(([id, each], index) => {
    const title = titles[index];
    return [id, isShared(title) ? `${title} · ${dateTime(each.created_at)}` : title];
  });
  if (value !== "default" && !known.has(value)) options.push([value, "Conversation"]);
  return html`<${Select} label="Conversation" value=${value} options=${[["default", "Main conversation"], ...options]} onChange=${onChange} />
    ${
      findable &&
      recent.length === RECENT &&
      html`<${DialogButton} icon="search" look="quiet" label="Find a conversation"
      title="Conversations" content=${(close) => html`<${Finder} agentId=${agentId} user=${user} close=${close} />`} />`
    }`;
}

export function Conversations({ session, writable }) {
  const { agentId, conversationId, user } = session;
  const { details } = session.value;
  const open = (id) => go(linkTo(session, id));
  const start = async () => open((await post(withQuery("conversations/", { agent_id: agentId, user_id: user }))).id);
  const rename = ({ title }) => patch(session.address(), { summary: title.trim() }).then(() => session.reloadDetails());
  const renaming = (close) => html`<${Form} onCancel=${close} onSubmit=${(fields) => rename(fields).then(close)}>
    <${Field} label="Title" name="title" maxlength="200" defaultValue=${details.summary ?? ""} placeholder=${details.summary ? "" : details.title}
      hint="Leave it empty to title it from its first message." />
  <//>`;
  return html`<div class="row tight conversations">
    <${ConversationSelect} findable agentId=${agentId} user=${user} value=${conversationId} details=${details} onChange=${open} />
    <${Button} icon="add" look="quiet" label="New conversation" onClick=${start} />
    ${writable && html`<${Button} icon="fork" look="quiet" label="Fork this conversation" onClick=${() => fork(session)} />`}
    ${
      details &&
      !details.is_default &&
      html`
      <${DialogButton} icon="edit" look="quiet" label="Rename this conversation" title="Rename" content=${renaming} />
      <${ConfirmButton} look="quiet" label="Delete this conversation" title="Delete this conversation?"
        warning="Its messages go with it, unless a fork shares them. The agent's memory stays." onConfirm=${() => remove(session.address()).then(() => go(linkTo(session), { replace: true }))} />`
    }
  </div>`;
}
