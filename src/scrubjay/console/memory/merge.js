// Merges two edits of one text by lines. Every line of the result is a whole line that somebody wrote.
import "../vendor/diff/diff.min.js";

const { diffArrays } = globalThis.Diff;

// Past these sizes a diff takes too long, and all of its lines count as replaced.
const MAX_EDITS = 2000;
const MAX_UNPAIRED = 200;

const linesOf = (text) => text.split(/\r\n?|\n/); // a text box turns every kind of line end into \n
const same = (first, second) => first.length === second.length && first.every((line, at) => line === second[at]);
const wordsOf = (line) => new Set(line.toLowerCase().match(/[\p{L}\p{N}]+/gu));

function alike(first, second) {
  const shared = [...first].filter((word) => second.has(word)).length;
  return shared > 0 && 2 * shared >= Math.min(first.size, second.size);
}

/** Stretches of two lists that either match or differ, each as { matched, start, end, from, to }. */
function align(before, after, options) {
  const wholly = [
    { removed: true, count: before.length },
    { added: true, count: after.length },
  ];
  const stretches = [];
  let [end, to] = [0, 0];
  for (const { added, removed, count } of diffArrays(before, after, options) ?? wholly) {
    const matched = !added && !removed;
    if (stretches.at(-1)?.matched !== matched) stretches.push({ matched, start: end, from: to });
    if (!added) end += count;
    if (!removed) to += count;
    Object.assign(stretches.at(-1), { end, to });
  }
  return stretches;
}

/** One edit for each line, where it is clear what became of each. */
function byLine(start, old, lines) {
  if (lines.length && lines.length !== old.length) return [{ start, end: start + old.length, lines }];
  return old.flatMap((line, at) =>
    line === lines[at] ? [] : { start: start + at, end: start + at + 1, lines: lines.slice(at, at + 1) },
  );
}

/** Each edit puts `lines` in place of the base's from `start` to `end`. Reworded lines are told from new ones by their words. */
function editsOf(base, edited) {
  const differing = align(base, edited, { maxEditLength: MAX_EDITS }).filter(({ matched }) => !matched);
  return differing.flatMap(({ start, end, from, to }) => {
    const [old, lines] = [base.slice(start, end), edited.slice(from, to)];
    const parts = align(old.map(wordsOf), lines.map(wordsOf), { comparator: alike, maxEditLength: MAX_UNPAIRED });
    return parts.flatMap((part) =>
      byLine(start + part.start, old.slice(part.start, part.end), lines.slice(part.from, part.to)),
    );
  });
}

/** Edits that change the same lines, or insert at the same place, form a group. Neighbours don't. */
function grouped(edits) {
  const groups = [];
  for (const edit of edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
    const last = groups.at(-1);
    if (last && (edit.start < last.end || edit.end === last.start)) {
      last.end = Math.max(last.end, edit.end);
      last.edits.push(edit);
    } else groups.push({ start: edit.start, end: edit.end, edits: [edit] });
  }
  return groups;
}

/** What one side made of a group's lines. */
function versionOf(base, { start, end, edits }, side) {
  const parts = [];
  let at = start;
  for (const edit of edits.filter((each) => each.side === side)) {
    parts.push(base.slice(at, edit.start), edit.lines);
    at = edit.end;
  }
  return [...parts, base.slice(at, end)].flat();
}

/** The lines of both, with those that they share only once. */
export const union = (theirs, mine) =>
  diffArrays(theirs, mine, { maxEditLength: MAX_EDITS })?.flatMap(({ value }) => value) ?? [...theirs, ...mine];

function regionOf(base, theirs, mine) {
  if (same(theirs, base) || same(theirs, mine)) return { lines: mine };
  if (same(mine, base)) return { lines: theirs };
  if (base.every((line) => !line.trim())) return { lines: union(theirs, mine) }; // both only added
  return { base, theirs, mine };
}

/** The merged text in regions: { lines } where it is settled, and { base, theirs, mine } for a conflict. */
export function merge(baseText, theirText, myText) {
  const [base, theirs, mine] = [baseText, theirText, myText].map(linesOf);
  const whole = regionOf(base, theirs, mine);
  if (whole.lines) return [whole];
  const edits = Object.entries({ theirs, mine }).flatMap(([side, lines]) =>
    editsOf(base, lines).map((edit) => ({ ...edit, side })),
  );
  const regions = [];
  let at = 0;
  for (const group of grouped(edits)) {
    const versions = ["theirs", "mine"].map((side) => versionOf(base, group, side));
    regions.push({ lines: base.slice(at, group.start) }, regionOf(base.slice(group.start, group.end), ...versions));
    at = group.end;
  }
  return [...regions, { lines: base.slice(at) }];
}

export const conflictsOf = (regions) => regions.filter((region) => !region.lines);

/** `settle(conflict)` gives the lines to keep of each conflict. */
export const joined = (regions, settle) => regions.flatMap((region) => region.lines ?? settle(region)).join("\n");
