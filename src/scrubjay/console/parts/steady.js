// Keeps a list's rows where they are while the user points at it, or has a dialog open from it.
import { useLayoutEffect, useRef, useState } from "../lib/ui.js";

const pointedAt = (element) => matchMedia("(hover: hover)").matches && element.matches(":hover");

/** The earlier places in their order, then the new rows. A row that has gone leaves a gap, unless it is the last. */
function held(earlier, wanted, elements) {
  const fresh = new Map(wanted.map((place) => [place.key, place]));
  const places = earlier.map((place, index) => {
    const element = elements[index];
    const now = fresh.get(place.key) ?? (element.querySelector("dialog[open]") ? place : { key: place.key });
    fresh.delete(place.key);
    return { ...now, style: { height: `${element.getBoundingClientRect().height}px` } };
  });
  places.push(...fresh.values());
  return places.slice(0, places.findLastIndex((place) => place.row) + 1);
}

/**
 * Gives the places to draw, each { key, row, style } with no `row` for a gap, and the props of their parent element.
 * When `source` changes, the user has asked for other rows, so none are held.
 */
export function useSteady(rows, keyOf = (row, index) => row.id ?? index, source) {
  const parent = useRef();
  const drawn = useRef({ places: [] });
  const [, redraw] = useState();
  const list = parent.current;
  const wanted = rows.map((row, index) => ({ key: keyOf(row, index), row }));
  const earlier = drawn.current.source === source ? drawn.current.places : [];
  const holding = list && (pointedAt(list) || list.querySelector("dialog[open]"));
  const places = holding ? held(earlier, wanted, list.children) : wanted;
  useLayoutEffect(() => {
    drawn.current = { places, source };
    for (const [index, { key }] of places.entries())
      if (earlier[index] && earlier[index].key !== key)
        parent.current.children[index].dataset.movedAt = performance.now();
  });
  const release = () => redraw({});
  return [places, { ref: parent, onPointerLeave: release, onCloseCapture: release }];
}
