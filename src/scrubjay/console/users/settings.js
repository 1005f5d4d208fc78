// A user's name and time zone, and the export and erasure of all that is held about them.
import { patch, path, remove } from "../lib/api.js";
import { download } from "../lib/download.js";
import { go } from "../lib/route.js";
import { html, useId, useRef } from "../lib/ui.js";
import { dropDraftsOf } from "../memory/drafts.js";
import { Button } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { toast } from "../parts/toasts.js";

function Details({ user, reload }) {
  const opened = useRef(user).current; // later changes must not overwrite what is being typed
  const saved = useRef(user);
  const zones = useId();
  async function save(fields) {
    const wanted = Object.entries(fields).map(([name, text]) => [name, text.trim() || null]);
    // The agent sets these too, so a field that wasn't touched is left alone.
    const changes = Object.fromEntries(wanted.filter(([name, value]) => value !== saved.current[name]));
    await patch(path`users/${user.id}`, changes);
    saved.current = Object.fromEntries(wanted);
    toast("Saved.");
    reload();
  }
  return html`<${Form} onSubmit=${save}>
    <div class="pair">
      <${Field} label="Name" name="name" maxlength="100" defaultValue=${opened.name ?? ""} />
      <${Field} label="Time zone" name="timezone" list=${zones} placeholder="The agent's" defaultValue=${opened.timezone ?? ""} />
    </div>
    <datalist id=${zones}>${Intl.supportedValuesOf("timeZone").map((zone) => html`<option value=${zone} />`)}</datalist>
  <//>`;
}

const exportUser = ({ id }) => download(path`users/${id}/export`, `${id}.json`);

async function erase({ id }) {
  await remove(path`users/${id}`);
  dropDraftsOf(`user:${id}`);
  toast(`Erased ${id}.`);
  if (location.hash.startsWith(path`#/users/${id}/`)) go("#/users", { replace: true });
}

function Setting({ title, about, children }) {
  return html`<section class="setting" aria-label=${title}><div><h2>${title}</h2><small>${about}</small></div><div>${children}</div></section>`;
}

export function UserSettings({ user, reload }) {
  const name = user.name ? `${user.name} (${user.id})` : user.id;
  const warning = html`Every agent loses this user's conversations, files, block values, facts, archival memories, reminders, access tokens
    ${" "}and pairings. Their lines in group chats are forgotten, and their running turns stop. This can't be undone.<br /><br />
    Usage totals stay, without their id. So do backups, exports, and what others wrote about them.`;
  return html`<${Setting} title="Details" about="Agents are told these in each of this user's turns.">
      <div class="card padded"><${Details} user=${user} reload=${reload} /></div>
    <//>
    <${Setting} title="Export" about="All that the agents hold about this user, as JSON.">
      <${Button} icon="download" onClick=${() => exportUser(user)}>Export<//>
    <//>
    <${Setting} title="Erase" about="Removes this user from every agent, for good.">
      <${ConfirmButton} look="risky" title="Erase ${name}?" action="Erase for good" warning=${warning} onConfirm=${() => erase(user)}>Erase user<//>
    <//>`;
}
