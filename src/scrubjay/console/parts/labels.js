// Small pieces that show one value.
import { dateTime, fromNow, words } from "../lib/format.js";
import { Observable, useObserved } from "../lib/observable.js";
import { html } from "../lib/ui.js";

const TONES = {
  good: ["completed", "success", "ok", "delivered", "connected", "approved"],
  bad: ["failed", "error", "not-delivered"],
  warn: ["pending", "waiting", "unknown", "requires_approval", "max_steps"],
  info: ["created", "running", "delivering", "connecting", "parsing", "embedding"],
};

export function Status({ value }) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(value)) ?? "";
  return html`<span class="badge ${tone}">${value === "ok" ? "OK" : words(value)}</span>`;
}

const clock = new Observable(0);
setInterval(() => clock.set(Date.now()), 30_000);

export function When({ date, otherwise = "–" }) {
  useObserved(clock);
  if (!date) return html`<span class="muted">${otherwise}</span>`;
  return html`<time datetime=${date} title=${dateTime(date)}>${fromNow(date)}</time>`;
}

/** A name's first letter, in a colour that follows from the name. */
export function Avatar({ name }) {
  const letters = [...name];
  const hue = letters.reduce((sum, letter) => (sum * 7 + letter.codePointAt(0) * 137) % 359, 0);
  return html`<span class="avatar" aria-hidden="true" data-letter=${letters[0]} style=${{ "--hue": hue }} />`;
}

export function Facts({ facts }) {
  return html`<dl class="facts card">
    ${Object.entries(facts).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;
}

/** `tabs` holds [link, text, whether it is the current one]. */
export function Tabs({ label, tabs }) {
  return html`<nav class="tabs" aria-label=${label}>
    ${tabs.map(([link, text, current]) => html`<a href=${link} aria-current=${current ? "page" : null}>${text}</a>`)}
  </nav>`;
}
