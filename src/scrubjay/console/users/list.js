// The people whom the agents serve.
import { path } from "../lib/api.js";
import { usePages, useSettled } from "../lib/loading.js";
import { useFilter, useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { SearchBox } from "../parts/form.js";
import { Avatar, When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { ChatAsButton } from "./chat-as.js";

const COLUMNS = {
  User: ({ id, name }) => html`<a class="named" href=${path`#/users/${id}`}>
    <${Avatar} name=${name ?? id} />
    <span><strong class="clip">${name ?? id}</strong>${name && html`<small class="clip">${id}</small>`}</span>
  </a>`,
  "Time zone": (user) => user.timezone ?? html`<span class="muted">Not set</span>`,
  "First seen": (user) => html`<${When} date=${user.created_at} />`,
};

export function UsersPage() {
  useTitle("Users");
  const [typed, setTyped] = useFilter("search");
  const search = useSettled(typed.trim());
  const pages = usePages("users/", { search }, { on: ["users"] });
  const empty = search
    ? html`<${Empty} icon="search" title="No user has such a name or id" />`
    : html`<${Empty} icon="users" title="No users yet">A user appears when they write in a chat channel, or when a request names them. Each has a memory of their own.<//>`;
  return html`<div class="page">
    <div class="row between wrap"><h1>Users</h1><${ChatAsButton} /></div>
    <${SearchBox} label="Search users" value=${typed} onChange=${setTyped} />
    <${PagedTable} label="Users" pages=${pages} columns=${COLUMNS} empty=${empty} />
  </div>`;
}
