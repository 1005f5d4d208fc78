// The people who ask to be let in to a channel. Every action names its person.
import { path, post, remove } from "../lib/api.js";
import { clipped } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Status } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

const nameOf = (pairing) => pairing.sender_name || pairing.sender_id;

function Actions({ pairing, owned, reload }) {
  // Anybody can take any name, so the id goes with it wherever there is room.
  const who = `${nameOf(pairing)} (${pairing.sender_id} on ${pairing.channel})`;
  const short = clipped(nameOf(pairing), 16);
  const done = (text) => () => {
    toast(`${who} ${text}.`);
    reload();
  };
  const approve = (more, text) => post("pairings/approve", { code: pairing.code, ...more }).then(done(text));
  const revoke = (text) => remove(path`pairings/${pairing.id}`).then(done(text));
  const confirm = (action, title, warning, onConfirm) =>
    html`<${ConfirmButton} key=${action} look="small" icon=${null} label="${action}: ${who}" action=${action} title=${title} warning=${warning} onConfirm=${onConfirm}>${action}<//>`;
  function ownership() {
    if (pairing.owner)
      return confirm(
        "Remove as owner",
        `Take ownership from ${short}?`,
        `${who} stays paired, as a user with their own memory.`,
        () => approve({ owner: false }, "is no longer the owner"),
      );
    const powers = "get all of your memory and the results of your jobs, and approve tool calls.";
    const make = () => approve({ owner: true, another_account: owned }, "is the owner");
    return owned
      ? confirm(
          "Add as my account",
          `Is ${short} you too?`,
          `There is an owner already. ${who} will also ${powers}`,
          make,
        )
      : confirm("Make owner", `Is ${short} you?`, `${who} will ${powers}`, make);
  }
  return html`<div class="row tight end wrap">
    ${ownership()}
    ${
      pairing.status === "pending"
        ? html`<${Button} look="small" onClick=${() => revoke("is denied")}>Deny ${short}<//>
          <${Button} look="small primary" onClick=${() => approve({}, "is approved")}>Approve ${short}<//>`
        : confirm(
            "Revoke",
            `Revoke ${short}'s approval?`,
            `${who} will have to pair again. Their reminders and waiting replies are dropped.`,
            () => revoke("is no longer paired"),
          )
    }
  </div>`;
}

export function Pairings({ owned }) {
  const pages = usePages("pairings", {}, { on: ["pairings"] });
  const columns = {
    Person: (each) => html`<strong class="clip">${nameOf(each)}</strong><small class="clip">${each.sender_id}</small>`,
    Channel: (each) => each.channel,
    Code: (each) => each.status === "pending" && html`<code>${each.code}</code>`,
    Status: (each) => html`<${Status} value=${each.status} /> <small>${each.owner && "Owner"}</small>`,
    Actions: (each) => html`<${Actions} pairing=${each} owned=${owned} reload=${pages.reload} />`,
  };
  return html`<h2>Pairing requests</h2>
    <${PagedTable} label="Pairing requests" pages=${pages} columns=${columns}
      empty=${html`<${Empty} title="Nobody is waiting">A stranger who writes to a bot gets a code, and appears here.<//>`} />`;
}
