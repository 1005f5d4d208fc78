// Hooks that read from the API.
import { get, withQuery } from "./api.js";
import { follow } from "./changes.js";
import { useObserved } from "./observable.js";
import { changeQuery, PAGE_SUFFIX, route } from "./route.js";
import { useEffect, useState } from "./ui.js";

const mayPass = (error) => !error.status || error.status >= 500;

const MAX_PAGE = 1000; // the server's

/** Every item of a list, a page at a time. */
async function getAll(address, query, signal) {
  const items = [];
  for (;;) {
    const page = await get(address, { ...query, limit: MAX_PAGE, after: items.at(-1)?.id }, signal);
    items.push(...page);
    if (page.length < MAX_PAGE) return items;
  }
}

/**
 * Gives { data, error, reload }. It reads again after changes (`on`, `agent` and `gap` are those of `follow`) and when
 * `revision` changes, and shows the old data meanwhile. With `keep`, it does so for a new address too. With no address
 * it reads nothing. With `whole`, it reads all pages of a list.
 */
export function useGet(address, query, { on = [], agent, gap, revision, keep, whole } = {}) {
  const url = address && withQuery(address, query);
  const [state, setState] = useState({});
  const [reloads, setReloads] = useState(0);
  useEffect(() => {
    if (!url) return;
    const control = new AbortController();
    const read = async () => {
      const outcome = await (whole ? getAll : get)(address, query, control.signal).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      // What has been deleted must not stay on show.
      const kept = (old) => (old.url === url && outcome.error?.status !== 404 ? old.data : undefined);
      if (!control.signal.aborted) setState((old) => ({ url, data: kept(old), ...outcome }));
      return !(outcome.error && mayPass(outcome.error));
    };
    follow(read, { on, agent, gap }, control.signal);
    return () => control.abort();
  }, [url, on.join(), agent, revision, reloads]);
  const { data, error } = state.url === url || keep ? state : {};
  return { data, error, url: state.url, stale: state.url !== url, reload: () => setReloads((count) => count + 1) };
}

/** The last id of each earlier page. They are kept in the address, under the list's last word, unless `local`. */
function useCursors(address, query, local) {
  const list = withQuery(address, query);
  const [place, setPlace] = useState({});
  const name = address?.split("/").findLast(Boolean) + PAGE_SUFFIX;
  const kept = useObserved(route).query[name];
  if (local) return [place.list === list ? place.cursors : [], (cursors) => setPlace({ list, cursors })];
  return [
    kept?.split(" ").map(decodeURIComponent) ?? [],
    (cursors) => changeQuery({ [name]: cursors.map(encodeURIComponent).join(" ") }),
  ];
}

/** One page of a list at a time, so that the document stays small however long the list is. */
export function usePages(address, query, { size = 25, local = false, ...options } = {}) {
  const [cursors, setCursors] = useCursors(address, query, local);
  const found = useGet(address, { ...query, after: cursors.at(-1), limit: size + 1 }, { keep: true, ...options });
  // A cursor that the server doesn't know is as good as an empty page.
  const nothing = cursors.length > 0 && (found.data?.length === 0 || found.error?.status === 404);
  useEffect(() => {
    if (nothing && !found.stale) setCursors(cursors.slice(0, -1));
  }, [nothing, found.stale, found.url]);
  const emptied = nothing || (found.stale && found.data?.length === 0);
  const data = emptied ? undefined : found.data?.slice(0, size);
  const turnTo = (wanted) => () => found.stale || setCursors(wanted);
  return {
    ...found,
    data,
    error: emptied ? undefined : found.error,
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
