// The API key, whether the server has asked for one, and signing in and out.
import { Observable } from "./observable.js";
import { forGood, forTab, wipeFiles } from "./saved.js";

// The time of the device's last sign-out. A tab that knows of another has missed one: it was closed or asleep.
const SIGNED_OUT = "signed-out";
const missedSignOut = () => forTab.get(SIGNED_OUT) !== (forGood.get(SIGNED_OUT) ?? "never");

/** Only a key from `scrubjay console` can be ended. The server ignores any other. */
const endOnServer = (key) =>
  fetch("console/sign-out", { method: "POST", headers: { authorization: `Bearer ${key}` }, keepalive: true });

/** Resolves to whether the server has been told. */
function wipeTab() {
  const key = forTab.get("key");
  forTab.wipe();
  forTab.set(SIGNED_OUT, forGood.get(SIGNED_OUT) ?? "never");
  return key
    ? endOnServer(key).then(
        ({ ok }) => ok,
        () => false,
      )
    : Promise.resolve(true);
}

if (missedSignOut()) wipeTab();

export const access = new Observable({ key: forTab.get("key") ?? forGood.get("key"), needed: false });

function seal(on) {
  for (const storage of [forTab, forGood]) storage.seal(on);
}

export function signIn(key, remember) {
  seal(false);
  if (missedSignOut()) wipeTab();
  forTab.set("key", key);
  forGood.set("key", remember ? key : null);
  if (access.value.signedOut)
    location.reload(); // so that nothing of the last user stays in memory
  else access.set({ key, needed: false });
}

/** Signs in with the one-time code of `scrubjay console`. */
export async function redeemCode(code) {
  try {
    const response = await fetch("console/sign-in", { method: "POST", body: JSON.stringify({ code }) });
    if (response.ok) signIn((await response.json()).key, false);
  } catch {
    // The first request of the page will say that the server doesn't answer.
  }
}

/** The server has refused the key, or wants one. Drafts stay, for when the user is back in. */
export function askForKey() {
  if (access.value.needed) return;
  for (const storage of [forTab, forGood]) if (storage.get("key") === access.value.key) storage.set("key", null);
  access.set({ key: null, needed: true });
}

async function signOutTab() {
  const told = wipeTab();
  seal(true); // a page may save its draft as it closes
  access.set({ key: null, needed: true, signedOut: true });
  if (!(await told)) access.set({ ...access.value, untold: true });
}

/** Signs out the device: every tab loses its key and its drafts. */
export function signOut() {
  forGood.wipe("theme", SIGNED_OUT);
  wipeFiles();
  forGood.set(SIGNED_OUT, String(Date.now()));
  signOutTab();
}

for (const type of ["storage", "pageshow"])
  addEventListener(type, () => {
    if (forGood.get(SIGNED_OUT) && missedSignOut() && !access.value.signedOut) signOutTab();
  });
