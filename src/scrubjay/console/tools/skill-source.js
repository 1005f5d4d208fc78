import { words } from "../lib/format.js";

const SOURCES = { managed: "Installed", bundled: "Built in", personal: "The server's user", extra: "scrubjay.toml" };

export const skillSource = (source) => SOURCES[source] ?? words(source);
