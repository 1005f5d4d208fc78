// Adds an MCP server, or changes one that the config doesn't declare.
import { patch, path, post, remove } from "../lib/api.js";
import { html, useState } from "../lib/ui.js";
import { Field, Form, Segments } from "../parts/form.js";
import { MoreFields } from "../parts/more-fields.js";
import { toast } from "../parts/toasts.js";
import { returnAddress } from "./login.js";

const lines = (text = "") => text.split("\n").flatMap((line) => line.trim() || []);

function pairs(text, mark, what) {
  const split = (line) => {
    const at = line.indexOf(mark);
    if (at < 1) throw new Error(`Write each of the ${what} as NAME${mark}VALUE.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  };
  return lines(text).length ? Object.fromEntries(lines(text).map(split)) : undefined;
}

/** A secret that is left empty is not sent, so the stored one stays. */
function configOf({ url, token, headers, client_id, client_secret, command, args, env }, server) {
  if (command) return { command: command.trim(), args: lines(args), env: pairs(env, "=", "variables") };
  return {
    server_url: url.trim(),
    auth_token: token.trim() || undefined,
    custom_headers: pairs(headers, ":", "headers"),
    oauth: { ...server?.oauth, client_id: client_id.trim() || null },
    client_secret: client_secret.trim() || undefined,
  };
}

/** An address doesn't say which transport it speaks. A server that can't be reached is not kept. */
async function add(server_name, config) {
  const overHttp = config.server_url?.includes("/sse") ? ["sse", "streamable_http"] : ["streamable_http", "sse"];
  const errors = [];
  for (const mcp_server_type of config.command ? ["stdio"] : overHttp) {
    const server = await post("mcp-servers/", { server_name, config: { ...config, mcp_server_type } });
    if (server.needs_login || !server.last_error) return server;
    await remove(path`mcp-servers/${server.id}`);
    errors.push(server.last_error);
    if (!server.last_error.includes("HTTP status")) break;
  }
  throw new Error(`${errors[0]} It was not added.`);
}

const PLAIN = { spellcheck: false, autocapitalize: "none" };

export function ServerForm({ server, admin, close }) {
  const [way, setWay] = useState(server?.command ? "Command" : "Address");
  const kept = server ? "Leave it empty to keep what is stored." : "Stored encrypted, and never shown again.";
  async function save(fields) {
    const [server_name, config] = [fields.name.trim(), configOf(fields, server)];
    const saved = await (server
      ? patch(path`mcp-servers/${server.id}`, { server_name, config })
      : add(server_name, config));
    toast(saved.needs_login ? `${server_name} wants you to sign in.` : `${server_name} is saved.`);
    close();
  }
  const address = html`<${Field} key="url" label="Address" name="url" type="url" required placeholder="https://example.com/mcp" defaultValue=${server?.server_url} />
    <${Field} key="token" label="Token" name="token" type="password" autocomplete="new-password" placeholder="None, if it has a sign-in page" hint=${kept} />
    <${MoreFields} summary="Headers, or your own OAuth client">
      <${Field} label="Headers" name="headers" as="textarea" rows="2" ...${PLAIN} placeholder="NAME: VALUE, one on each line" hint=${kept} />
      <${Field} label="Client ID" name="client_id" defaultValue=${server?.oauth?.client_id} hint="Register it with the redirect address ${returnAddress()}" />
      <${Field} label="Client secret" name="client_secret" type="password" autocomplete="new-password" />
    <//>`;
  const command = html`<${Field} key="command" label="Command" name="command" required ...${PLAIN} placeholder="npx" defaultValue=${server?.command}
      hint="It runs on the server's machine, outside the sandbox." />
    <${Field} key="args" label="Arguments" name="args" as="textarea" rows="3" ...${PLAIN} placeholder="One on each line" defaultValue=${server?.args?.join("\n")} />
    <${Field} key="env" label="Variables" name="env" as="textarea" rows="2" ...${PLAIN} placeholder="NAME=VALUE, one on each line" hint=${kept} />`;
  return html`<${Form} action=${server ? "Save" : "Add server"} onSubmit=${save} onCancel=${close}>
    <${Field} label="Name" name="name" required maxlength="200" defaultValue=${server?.server_name} />
    ${admin && !server && html`<${Segments} label="Reached by" value=${way} options=${["Address", "Command"]} onChange=${setWay} />`}
    ${way === "Address" ? address : command}
  <//>`;
}
