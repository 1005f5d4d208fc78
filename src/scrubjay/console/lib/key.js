// The API key, and whether the server has asked for one.
import { Observable } from "./observable.js";
import { forGood, forTab } from "./saved.js";

export const access = new Observable({ key: forTab.get("key") ?? forGood.get("key"), needed: false });

export function signIn(key, remember) {
  forTab.set("key", key);
  forGood.set("key", remember ? key : null);
  access.set({ key, needed: false });
}

/** Signs in with the one-time code that `scrubjay console` puts in the address, if there is one. */
export async function redeemCode() {
  const code = location.hash.match(/^#code=(\w+)$/)?.[1];
  if (!code) return;
  location.replace("#/");
  try {
    const response = await fetch("console/sign-in", { method: "POST", body: JSON.stringify({ code }) });
    if (response.ok) signIn((await response.json()).key, false);
  } catch {
    // The first request of the page will say that the server doesn't answer.
  }
}

export function signOut() {
  forTab.set("key", null);
  forGood.set("key", null);
  access.set({ key: null, needed: true });
}
