// Numbers, times and content as people read them.
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const UNITS = Object.entries({ year: 31_536_000, month: 2_592_000, day: 86_400, hour: 3600, minute: 60 });

export const number = (value) => value.toLocaleString("en");
export const short = (value) => compact.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;
export const words = (name) => name.replace(/[_-]/g, " ").replace(/^./, (first) => first.toUpperCase());
export const dateTime = (date) => new Date(date).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : `${(ms / 60_000).toFixed(1)} min`;
}

export const nanoseconds = (ns) => (ns == null ? "–" : duration(ns / 1e6));

/** In cents, or to two digits where cents would hide the amount. */
export function dollars(amount) {
  if (amount == null) return "–";
  const digits = amount > 0 && amount < 0.01 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return `${Number((size / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}

export function fromNow(date) {
  const seconds = (new Date(date) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  if (unit) return relative.format(Math.round(seconds / length), unit);
  return seconds > 2 ? "in under a minute" : "just now";
}

export const clipped = (text, most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

/** Content is a string, or a list of text and image parts. */
export const textOf = (content) =>
  Array.isArray(content) ? content.flatMap((part) => part.text ?? []).join("\n") : (content ?? "");

/** Indents JSON. Other text, and JSON with a number that parsing might round, is left as it is. */
export function indented(text) {
  try {
    return /^\s*[[{]/.test(text) && !/\d{16}/.test(text) ? JSON.stringify(JSON.parse(text), null, 2) : text;
  } catch {
    return text;
  }
}
