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

/** The one stretch of `base` that an edit replaced, and what it put there. */
function edit(base, edited) {
  const most = Math.min(base.length, edited.length);
  let [start, tail] = [0, 0];
  while (start < most && base[start] === edited[start]) start++;
  while (tail < most - start && base.at(-1 - tail) === edited.at(-1 - tail)) tail++;
  return { start, end: base.length - tail, text: edited.slice(start, edited.length - tail) };
}

/** The text with both edits of `base`, or null if they overlap. */
export function merged(base, theirs, mine) {
  if (theirs === mine) return mine;
  const [first, second] = [edit(base, theirs), edit(base, mine)].sort((a, b) => a.start - b.start || a.end - b.end);
  if (first.end > second.start) return null;
  return (
    base.slice(0, first.start) + first.text + base.slice(first.end, second.start) + second.text + base.slice(second.end)
  );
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
