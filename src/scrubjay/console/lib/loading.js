// Hooks that read from the API.
import { get, withQuery } from "./api.js";
import { useEffect, useState } from "./ui.js";

/** How often, in milliseconds, to look for changes that others made. */
export const LIVE = 3000;

/** Runs `work` now, then `every` ms after each end while the page is in view, until the signal aborts. */
export async function repeat(work, every, signal) {
  await work();
  while (every && !signal.aborted) {
    await new Promise((resolve) => setTimeout(resolve, every));
    if (!document.hidden && !signal.aborted) await work();
  }
}

/**
 * Gives { data, error, reload }. It reads again `every` ms and when `revision` changes, and shows the old data
 * meanwhile. With `keep`, it does so for a new address too. With no address it reads nothing.
 */
export function useGet(address, query, { every, revision, keep } = {}) {
  const url = address && withQuery(address, query);
  const [state, setState] = useState({});
  const [reloads, setReloads] = useState(0);
  useEffect(() => {
    if (!url) return;
    const control = new AbortController();
    const read = async () => {
      const outcome = await get(url, {}, control.signal).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!control.signal.aborted)
        setState((old) => ({ url, data: old.url === url ? old.data : undefined, ...outcome }));
    };
    repeat(read, every, control.signal);
    return () => control.abort();
  }, [url, every, revision, reloads]);
  const { data, error } = state.url === url || keep ? state : {};
  return { data, error, stale: state.url !== url, reload: () => setReloads((count) => count + 1) };
}

/** One page of a list at a time, so that the document stays small however long the list is. */
export function usePages(address, query, { size = 25, ...options } = {}) {
  const list = withQuery(address, query);
  const [place, setPlace] = useState({ list, cursors: [] });
  const cursors = place.list === list ? place.cursors : [];
  const found = useGet(address, { ...query, after: cursors.at(-1), limit: size + 1 }, { keep: true, ...options });
  const data = found.data?.slice(0, size);
  const turnTo = (wanted) => () => found.stale || setPlace({ list, cursors: wanted });
  return {
    ...found,
    data,
    number: cursors.length + 1,
    previous: cursors.length ? turnTo(cursors.slice(0, -1)) : null,
    next: found.data?.length > size ? turnTo([...cursors, data.at(-1).id]) : null,
  };
}

/** The value once it has stopped changing, for searching as someone types. */
export function useSettled(value) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
