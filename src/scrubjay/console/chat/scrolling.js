// Keeps a transcript at its end while that is in view, and otherwise keeps what is being read where it is.
import { useLayoutEffect, useRef } from "../lib/ui.js";

const NEAR = 40;

export function useScrolling(atLatest) {
  const element = useRef();
  const place = useRef({ pinned: true }).current;
  function remember() {
    const { scrollTop, scrollHeight, clientHeight } = element.current;
    if (scrollTop === place.scrollTop) return; // the echo of `restore`, which may come after more has been added
    const anchor = [...element.current.querySelectorAll(".entry")].find((entry) => entry.offsetTop >= scrollTop);
    Object.assign(place, { anchor, scrollTop, offset: anchor?.offsetTop - scrollTop });
    place.pinned = atLatest && scrollHeight - scrollTop - clientHeight < NEAR;
  }
  function restore() {
    const box = element.current;
    if (!box) return;
    if (place.pinned) box.scrollTop = box.scrollHeight;
    else if (place.anchor?.isConnected) box.scrollTop = place.anchor.offsetTop - place.offset;
    place.scrollTop = box.scrollTop;
  }
  useLayoutEffect(restore);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(restore);
    for (const each of [element.current, element.current.firstElementChild]) observer.observe(each); // content can come late
    return () => observer.disconnect();
  }, []);
  function pin() {
    place.pinned = true;
    restore();
  }
  function hold() {
    place.scrollTop = null;
    remember();
    place.pinned = false;
  }
  return { element, remember, pin, hold };
}
