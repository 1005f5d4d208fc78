// How a run ended. One that has completed may still wait for approval, or have a reply that never arrived.
import { path } from "../lib/api.js";
import { words } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Status } from "../parts/labels.js";

const UNDELIVERED = {
  "not-delivered": ["bad", "Not delivered"],
  unknown: ["warn", "Delivery unconfirmed"],
  pending: ["info", "Delivering"],
};
const WAITING = ["warn", "Waiting for approval"];

const badge = ([tone, text]) => html`<span class="badge ${tone}">${text}</span>`;

export const sourceOf = (run) => (run.entry === "api" ? "API" : words(run.entry));

export const userOf = ({ user_id: id }) => id && html`<a class="plain clip" href=${path`#/users/${id}`}>${id}</a>`;

export function RunOutcome({ run }) {
  if (run.awaits_approval) return badge(WAITING);
  if (run.stop_reason === "requires_approval") return badge(["", "Asked for approval"]);
  if (run.status === "completed" && UNDELIVERED[run.delivery_status]) return badge(UNDELIVERED[run.delivery_status]);
  return html`<${Status} value=${run.stop_reason === "max_steps" ? run.stop_reason : run.status} />`;
}

/** Of an entry in a schedule's log. */
export function FiringOutcome({ firing }) {
  if (firing.stop_reason === "requires_approval" && firing.status === "waiting") return badge(WAITING);
  const ranWell = !firing.error || firing.error === firing.delivery_error;
  if (ranWell && UNDELIVERED[firing.delivery_status]) return badge(UNDELIVERED[firing.delivery_status]);
  return html`<${Status} value=${firing.status} />`;
}
