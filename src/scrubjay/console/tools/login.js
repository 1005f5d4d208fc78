// Signing in to an MCP server. This tab goes to the server's page, and comes back with a code.
import { path, post } from "../lib/api.js";
import { changeQuery } from "../lib/route.js";
import { forTab } from "../lib/saved.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { Loading, Problem } from "../parts/states.js";
import { toast } from "../parts/toasts.js";

const PENDING = "mcp-login";
const NOWHERE = "http://127.0.0.1:8976/callback"; // for a console on plain HTTP, to which no sign-in page sends a code

export const returnAddress = () => new URL("console/login/mcp", location.href).href;

async function start(server, redirect_uri) {
  const { authorization_url: url } = await post(path`mcp-servers/${server.id}/login`, { redirect_uri });
  if (!/^https?:\/\//i.test(url)) throw new Error("The server's sign-in page has no web address.");
  return url;
}

async function finish(id, callback_url) {
  const server = await post(path`mcp-servers/${id}/login/callback`, { callback_url });
  toast(`Signed in to ${server.server_name}.`);
}

function ByPasting({ server, close }) {
  const [{ url, error }, setState] = useState({});
  useEffect(() => {
    start(server, NOWHERE).then(
      (found) => setState({ url: found }),
      (failure) => setState({ error: failure }),
    );
  }, []);
  if (!url) return error ? html`<${Problem} error=${error} />` : html`<${Loading} />`;
  return html`<${Form} action="Finish" onCancel=${close} onSubmit=${({ address }) => finish(server.id, address.trim()).then(close)}>
    <p><a href=${url} target="_blank" rel="noreferrer">Open its sign-in page</a>. You end up on a page that may not load, which is fine.</p>
    <${Field} label="The address of that page" name="address" type="url" required />
  <//>`;
}

export function SignInButton({ server }) {
  const button = { look: "small primary", label: `Sign in to ${server.server_name}` };
  async function leave() {
    const url = await start(server, returnAddress());
    forTab.set(PENDING, server.id);
    location.assign(url);
  }
  if (isSecureContext && (server.oauth.redirect_uri ?? returnAddress()) === returnAddress())
    return html`<${Button} ...${button} onClick=${leave}>Sign in<//>`;
  return html`<${DialogButton} ...${button} title=${button.label} content=${(close) => html`<${ByPasting} server=${server} close=${close} />`}>Sign in<//>`;
}

/** `arrived` is the address at which the sign-in page left this tab, relative to the console's. */
export function useArrival(arrived) {
  useEffect(() => {
    if (!arrived) return;
    const id = forTab.get(PENDING);
    forTab.set(PENDING, null);
    changeQuery({ arrived: null });
    if (!id) toast("That sign-in was not started in this tab. Sign in again.", true);
    else finish(id, new URL(arrived, location.href).href).catch((error) => toast(error.message, true));
  }, [arrived]);
}
