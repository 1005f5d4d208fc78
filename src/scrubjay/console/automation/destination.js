// Where a schedule's result goes.
import { words } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Field } from "../parts/form.js";
import { Problem } from "../parts/states.js";

const CHOICES = {
  "": "The agent's default",
  owner: "The owner's chat",
  chat: "Another chat",
  webhook: "A webhook",
  none: "Nowhere",
};

const choiceOf = (delivery) =>
  delivery?.mode === "announce" ? (delivery.to == null ? "owner" : "chat") : (delivery?.mode ?? "");

export function Destination({ delivery }) {
  const choice = choiceOf(delivery) || "none";
  if (choice === "none") return html`<span class="muted">Nowhere</span>`;
  if (choice === "owner") return html`${CHOICES.owner}<small class="clip">${delivery.channel}</small>`;
  return html`${choice === "webhook" ? "Webhook" : words(delivery.channel ?? "chat")}<small class="clip">${delivery.to}</small>`;
}

/** The `delivery` that the form's fields describe. It is `before` itself if they have not been changed. */
export function deliveryFrom({ destination, to = null, channel = null }, before = null) {
  const same = destination === choiceOf(before) && String(to) === String(before?.to ?? null);
  if (same && (channel ?? before?.channel) === before?.channel) return before;
  if (!destination) return null;
  const mode = ["owner", "chat"].includes(destination) ? "announce" : destination;
  return { mode, to: to?.trim() ?? null, channel, ...(before?.best_effort && { best_effort: true }) };
}

export function DeliveryFields({ delivery }) {
  const [choice, setChoice] = useState(choiceOf(delivery));
  const kept = choice === choiceOf(delivery) ? delivery : null;
  const { data: channels = [], error, reload } = useGet(choice === "chat" && "channels");
  return html`<${Field} label="Deliver to" name="destination" as="select" value=${choice} onChange=${({ target }) => setChoice(target.value)}>
      ${Object.entries(CHOICES).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
    <//>
    ${
      choice === "chat" &&
      html`<div class="pair">
        <${Field} label="Channel" name="channel" as="select" required>
          ${channels.map(({ name }) => html`<option key=${name} value=${name} defaultSelected=${name === kept?.channel}>${name}</option>`)}
        <//>
        <${Field} label="Chat id" name="to" required defaultValue=${kept?.to} />
      </div>
      <${Problem} error=${error} retry=${reload} />`
    }
    ${
      choice === "webhook" &&
      html`<${Field} label="URL" name="to" type="url" required defaultValue=${kept?.to}
        hint=${kept && "Its path is hidden. Leave this as it is to keep the address."} />`
    }`;
}
