// Shows where a search matched.
import { html } from "../lib/ui.js";

const BEFORE = 60;
const SHOWN = 240;

const escaped = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

/** Finds the words that the server matched. If it names none, as in scripts without spaces, it finds the query's. */
export function patternOf({ matched_words: matched }, query) {
  if (matched?.length)
    return new RegExp(`(?<![\\p{L}\\p{N}])(${matched.map(escaped).join("|")})(?![\\p{L}\\p{N}])`, "giu");
  const unspaced = query.split(/\s+/).filter((word) => /\P{ASCII}/u.test(word));
  return new RegExp(`(${[query, ...unspaced].map(escaped).join("|")})`, "giu");
}

/** The part of the text around its first match, with every match marked. */
export function Marked({ text, pattern }) {
  const first = Math.max(0, text.search(pattern));
  const before = [...text.slice(0, first)];
  const rest = [...text.slice(first)];
  const lead =
    before.length > BEFORE && text.length > SHOWN
      ? `…${before
          .slice(-BEFORE)
          .join("")
          .replace(/^\S*\s/, "")}`
      : before.join("");
  const shown = lead + rest.slice(0, SHOWN).join("") + (rest.length > SHOWN ? "…" : "");
  return shown.split(pattern).map((piece, index) => (index % 2 ? html`<mark>${piece}</mark>` : piece));
}

/** The ranges of an element's text that match. */
export function rangesIn(element, pattern) {
  const ranges = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode())
    for (const { index, 0: word } of walker.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + word.length);
      ranges.push(range);
    }
  return ranges;
}
