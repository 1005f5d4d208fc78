// Where the user is. It lives in the address's fragment, so every view has a link and survives a reload.
import { path, withQuery } from "./api.js";
import { Observable } from "./observable.js";
import { useEffect } from "./ui.js";

function current() {
  const [address, query] = location.hash.slice(1).split("?");
  return { parts: address.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Observable(current());
addEventListener("hashchange", () => route.set(current()));

export const go = (link) => location.assign(link);

export const chatLink = (agentId, conversation, at) =>
  withQuery(path`#/agents/${agentId}`, { conversation: conversation === "default" ? null : conversation, at });

export function useTitle(title) {
  useEffect(() => {
    if (title) document.title = `${title} · Scrubjay`;
  }, [title]);
}
