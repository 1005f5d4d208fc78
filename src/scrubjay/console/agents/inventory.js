// A titled list of what an action will make, take or leave.
import { count } from "../lib/format.js";
import { html } from "../lib/ui.js";

const MOST_NAMED = 12;

export const counted = (number, noun, more = "") => number > 0 && count(number, noun) + more;

export function named(title, names) {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.length > 0 && `${title}: ${names.slice(0, MOST_NAMED).join(", ")}${more}`;
}

/** Items that are false are left out, and so is a list with none. */
export function Inventory({ title, items, look = "" }) {
  const shown = items.filter(Boolean);
  return (
    shown.length > 0 &&
    html`<section class="inventory ${look}" aria-label=${title}><h3>${title}</h3><ul>${shown.map((item) => html`<li>${item}</li>`)}</ul></section>`
  );
}
