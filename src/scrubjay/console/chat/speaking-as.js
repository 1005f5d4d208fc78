// Says whom the page speaks as, and changes it.
import { go } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { linkTo } from "./links.js";

export function SpeakingAs({ session: { agentId, user } }) {
  const choose = (close) => (fields) => {
    close();
    if (fields.user.trim() !== (user ?? "")) go(linkTo({ agentId, user: fields.user.trim() }));
  };
  const content = (close) => html`<${Form} action="Chat" guard=${false} onCancel=${close} onSubmit=${choose(close)}>
    <${Field} label="User id" name="user" maxlength="200" defaultValue=${user}
      hint="What you write joins this user's history and memory, as if they had written it. Leave it empty to be the owner." />
  <//>`;
  return html`<div class="speaking-as">
    <span id="speaking-as" class="clip">Speaking as ${user ? html`the user <strong>${user}</strong>` : "the owner"}</span>
    <${DialogButton} look="quiet small" label="Change whom you speak as" title="Chat as a user" content=${content}>Change<//>
  </div>`;
}

/** In place of the composer, in a conversation that is somebody else's. */
export function ReadOnly({ session: { agentId, conversationId }, details }) {
  const user = details.user_id;
  return html`<p class="column composing muted" role="note"><span>
    This is the conversation of ${details.audience}. You can read it and answer its approvals.${" "}
    ${user && html`<a href=${linkTo({ agentId, user }, details.is_default ? "default" : conversationId)}>Chat as ${user}</a>`}
  </span></p>`;
}
