import { request } from "../lib/api.js";
import { access, signIn } from "../lib/key.js";
import { useObserved } from "../lib/observable.js";
import { useTitle } from "../lib/route.js";
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { Logo } from "../parts/icon.js";
import { Problem } from "../parts/states.js";

const UNTOLD = {
  message:
    "This device is signed out, but the server didn't answer. A sign-in by “scrubjay console” ends when it stops.",
};

async function check(fields) {
  const key = fields.key.trim();
  if (!/^[ -~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and signs. Check what was pasted.");
  await request("GET", "agents/count", { key });
  signIn(key, Boolean(fields.remember));
}

function KeyForm() {
  return html`<${Form} action="Sign in" guard=${false} onSubmit=${check}>
    <${Field} label="API key" name="key" type="password" autocomplete="current-password" required focused
      hint="The admin key, or one from “scrubjay keys create”. Or run “scrubjay console” to be signed in." />
    <label class="check"><input type="checkbox" name="remember" />Remember on this device</label>
  <//>`;
}

export function SignIn() {
  useTitle("Sign in");
  return html`<main class="doorway">
    <${Logo} />
    <h1>This server needs a key</h1>
    <${Problem} error=${useObserved(access).untold && UNTOLD} />
    <div class="card padded"><${KeyForm} /></div>
  </main>`;
}

/** Covers a page that has unsaved work, when its key has ended. */
export function SignInAgain() {
  const dialog = useRef();
  const show = () => dialog.current?.showModal();
  useLayoutEffect(show, []);
  return html`<dialog ref=${dialog} aria-label="Sign in again" onClose=${show}>
    <div><h2>Sign in again</h2><p class="muted">Your sign-in has ended. What you typed is still here.</p></div>
    <${KeyForm} />
  </dialog>`;
}
