// Drops the clicks that nobody meant, before any part of the page sees them.
import { toast } from "../parts/toasts.js";

const CONTROLS = "a, button, summary, select, label, [type=checkbox], [type=radio]";
const DOUBLE_TAP = { ms: 350, pixels: 24 };
const REACTION_MS = 600;

let byTouch = false;
let lastTap;
let aimedAt; // the row under the mouse when it last moved

const rowOf = (element) => element.closest("tr, li");

/** The browser counts clicks by time and place, whatever is under the pointer. Not every phone counts taps. */
function isSecond(event) {
  if (event.target.closest("[data-repeats]")) return false;
  if (!byTouch || event.type !== "click") return event.detail > 1;
  // A label passes its click on to its field, with the same time stamp.
  const ms = event.timeStamp - lastTap?.timeStamp;
  return ms > 0 && ms < DOUBLE_TAP.ms && Math.hypot(event.x - lastTap.x, event.y - lastTap.y) < DOUBLE_TAP.pixels;
}

/** Lists hold still under a mouse, but what is above one can push it. And nothing tells of a finger that is coming. */
function rowHasMoved(event) {
  const row = rowOf(event.target);
  if (!row || event.target.closest("dialog") !== row.closest("dialog")) return false;
  if (byTouch) return event.timeStamp - row.dataset.movedAt < REACTION_MS;
  return Boolean(aimedAt) && aimedAt !== row;
}

function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function onClick(event) {
  if (!event.detail) return; // it came from the keyboard or a script
  const onControl = event.target.closest(CONTROLS);
  if (onControl && isSecond(event)) drop(event);
  else if (onControl && rowHasMoved(event)) {
    drop(event);
    toast("The list has just moved, so nothing was done. Check the row, and try again.", true);
  }
  lastTap = byTouch ? event : undefined;
  aimedAt = null;
}

export function guardClicks() {
  const listeners = {
    pointerdown: (event) => {
      byTouch = event.pointerType === "touch";
    },
    pointermove: (event) => {
      aimedAt = rowOf(event.target);
    },
    scroll: () => {
      aimedAt = null;
    },
    // The second press must not move the focus either, or open a picker.
    mousedown: (event) => event.target.closest(CONTROLS) && isSecond(event) && drop(event),
    click: onClick,
    keydown: (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && drop(event),
  };
  for (const [type, listener] of Object.entries(listeners)) addEventListener(type, listener, { capture: true });
}
