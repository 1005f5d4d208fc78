// Where the user is. It lives in the address's fragment, so every view has a link and survives a reload.
import { path, withQuery } from "./api.js";
import { Observable, useObserved } from "./observable.js";
import { useEffect } from "./ui.js";
import { mayLeave } from "./unsaved.js";

/** Ends the names of the parameters that hold a list's page. */
export const PAGE_SUFFIX = ".after";

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current() {
  const [address, query] = location.hash.slice(1).split("?");
  const parts = address.split("/").filter(Boolean).map(decoded);
  return { hash: location.hash, parts, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Observable(current());

// Each entry of the history holds its position, so that a move can be taken back whichever way it went.
let position = history.state ?? 0;
history.replaceState(position, "");

addEventListener("hashchange", () => {
  const arrived = history.state ?? position + 1;
  history.replaceState(arrived, "");
  if (location.hash !== route.value.hash && !mayLeave()) return history.go(position - arrived);
  position = arrived;
  route.set(current());
});

/** With `replace`, it leaves no entry for Back, and doesn't ask about unsaved work. */
export function go(link, { replace = false } = {}) {
  if (!replace) return location.assign(link);
  history.replaceState(position, "", link);
  route.set(current());
}

export function changeQuery(changes) {
  const { hash, query } = route.value;
  // The browser may have moved on already, with its event still to come.
  if (hash === location.hash) go(withQuery(hash.split("?")[0] || "#/", { ...query, ...changes }), { replace: true });
}

/** Like useState, for a text that lives in the address. Changing it takes every list to its first page. */
export function useFilter(name, fallback = "") {
  const { query } = useObserved(route);
  function set(value) {
    const pages = Object.keys(route.value.query).filter((key) => key.endsWith(PAGE_SUFFIX));
    changeQuery({ ...Object.fromEntries(pages.map((key) => [key, null])), [name]: value === fallback ? null : value });
  }
  return [query[name] ?? fallback, set];
}

export const chatLink = (agentId, conversation, at) =>
  withQuery(path`#/agents/${agentId}`, { conversation: conversation === "default" ? null : conversation, at });

export function useTitle(title) {
  useEffect(() => {
    if (title) document.title = `${title} · Scrubjay`;
  }, [title]);
}
