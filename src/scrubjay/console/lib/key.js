// The API key, and whether the server has asked for one.
import { Observable } from "./observable.js";
import { forGood, forTab } from "./saved.js";

export const access = new Observable({ key: forTab.get("key") ?? forGood.get("key"), needed: false });

export function signIn(key, remember) {
  forTab.set("key", key);
  forGood.set("key", remember ? key : null);
  access.set({ key, needed: false });
}

export function signOut() {
  forTab.set("key", null);
  forGood.set("key", null);
  access.set({ key: null, needed: true });
}
