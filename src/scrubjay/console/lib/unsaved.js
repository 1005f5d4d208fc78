// Work that leaving would lose, and the warnings that protect it.
import { useLayoutEffect } from "./ui.js";

const unsaved = new Set();
let writes = 0;

export const hasUnsaved = () => unsaved.size > 0;

/** While `active`, leaving asks first. `element` is a ref: closing a dialog or a panel around it then asks too. */
export function useUnsaved(active, element) {
  useLayoutEffect(() => {
    if (!active) return;
    const work = { element };
    unsaved.add(work);
    return () => unsaved.delete(work);
  }, [active]);
}

/** Whether the page, or just this part of it, may go. It asks if there is unsaved work in it. */
export function mayLeave(part) {
  const atRisk = [...unsaved].some(({ element }) => !part || part.contains(element?.current ?? null));
  return !atRisk || confirm("You have unsaved work here. Leave it?");
}

/** Like mayLeave, for what also cuts off the requests that are under way. */
export const mayQuit = () => (writes ? confirm("Something is still being sent. Leave it?") : mayLeave());

/** A write goes on when the user moves to another page, but not after a reload. */
export function whileWriting(promise) {
  writes++;
  return promise.finally(() => writes--);
}

addEventListener("beforeunload", (event) => {
  if (writes || hasUnsaved()) event.preventDefault();
});
