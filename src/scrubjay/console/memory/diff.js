// Differences between texts, word by word.
import { needStyles } from "../lib/lazy.js";
import { html, useMemo } from "../lib/ui.js";
import "../vendor/diff/diff.min.js";

needStyles("memory");

const { diffWordsWithSpace } = globalThis.Diff;
const CONTEXT = 120;

function changes(before, after) {
  const wholly = [
    { removed: true, value: before },
    { added: true, value: after },
  ];
  return diffWordsWithSpace(before, after, { timeout: 200 }) ?? wholly;
}

export function Diff({ before, after }) {
  const parts = useMemo(() => changes(before, after), [before, after]);
  return html`<div class="diff prose" dir="auto">
    ${parts.map(({ added, removed, value }) => {
      if (added || removed) return html`<${added ? "ins" : "del"}>${value}<//>`;
      return value.length > 3 * CONTEXT ? `${value.slice(0, CONTEXT)} […] ${value.slice(-CONTEXT)}` : value;
    })}
  </div>`;
}
