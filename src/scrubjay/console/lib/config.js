// Reading and changing scrubjay.toml, which only the admin may do.
import { get, patch } from "./api.js";
import { useGet } from "./loading.js";
import { html } from "./ui.js";

const TRIES = 3;

/** Like useGet. `config` is the file's data, and `admin` is undefined until it is known. */
export function useConfig() {
  const found = useGet("config", {}, { on: ["config"] });
  const refused = found.error?.status === 403;
  const admin = refused ? false : found.data || found.error ? true : undefined;
  return { ...found, error: refused ? undefined : found.error, config: found.data?.config, admin };
}

/**
 * `plan(config)` gives [key, value] pairs, such as [["defaults", "model"], "openai/gpt-5"]. Null removes a key. It gets
 * the file as it is now, and runs again if someone else saves first. `keys` are secrets to store, by variable name.
 */
export async function changeConfig(plan, keys = {}) {
  for (let tried = 1; ; tried++) {
    const { config, revision } = await get("config");
    const changes = plan(config).map(([key, value]) => ({ key, value: value ?? null }));
    try {
      return await patch("config", { changes, keys, revision });
    } catch (error) {
      if (error.status !== 409 || tried === TRIES) throw error;
    }
  }
}

/** The change that sets the model of the table at `key`. Fallbacks that are written beside it stay. */
export const modelChange = (table, key, handle) => [
  [...key, "model", ...(typeof table?.model === "object" ? ["primary"] : [])],
  handle,
];

/** The `keys` that delete those of these stored keys that nothing but `table` names. */
export function unusedKeys(config, table, names) {
  const rest = JSON.stringify(config, (_, value) => (value === table ? undefined : value));
  return Object.fromEntries(names.filter((name) => name && !rest.includes(name)).map((name) => [name, null]));
}

/** Tells the holder of a named key why something is read-only. `what` starts the sentence. */
export function AdminOnly({ what = "This is" }) {
  return html`<p class="notice info"><span>${what} declared in scrubjay.toml, which only the admin key can change.</span></p>`;
}
