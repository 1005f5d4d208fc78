import { request } from "../lib/api.js";
import { signIn } from "../lib/key.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { Logo } from "../parts/icon.js";

async function check(fields) {
  const key = fields.key.trim();
  if (!/^[ -~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and signs. Check what was pasted.");
  await request("GET", "agents/count", { key });
  signIn(key, Boolean(fields.remember));
}

export function SignIn() {
  useTitle("Sign in");
  return html`<main class="doorway">
    <${Logo} />
    <h1>This server needs a key</h1>
    <div class="card padded">
      <${Form} action="Sign in" onSubmit=${check}>
        <${Field} label="API key" name="key" type="password" autocomplete="current-password" required focused
          hint="The admin key, or one from “scrubjay keys create”. Or run “scrubjay console” to be signed in." />
        <label class="check"><input type="checkbox" name="remember" />Remember on this device</label>
      <//>
    </div>
  </main>`;
}
