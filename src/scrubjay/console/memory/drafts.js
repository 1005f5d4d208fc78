// Unsaved edits of blocks. They outlast a reload, a visit to another page, a handoff, and the block itself.
import { Observable } from "../lib/observable.js";
import { forTab } from "../lib/saved.js";

const KEY = "block-drafts";

/** Each is { place, block, base, text }, where `place` is the query that reaches the block. */
export const drafts = new Observable(JSON.parse(forTab.get(KEY)) ?? []);

function keep(list) {
  drafts.set(list);
  forTab.set(KEY, JSON.stringify(list.filter(({ base, text }) => base !== text)));
}

export const isAt = (place) => (draft) => JSON.stringify(draft.place) === JSON.stringify(place);

/** With no `edit`, the block's draft is dropped. */
export function setDraft(place, block, edit) {
  const others = drafts.value.filter((each) => !(isAt(place)(each) && each.block.id === block.id));
  keep(edit ? [...others, { place, block, base: edit.base, text: edit.text }] : others);
}

export const dropDraftsOf = (audience) => keep(drafts.value.filter(({ place }) => place.audience !== audience));
