// Keeps scrubjay.toml in step with a block that it declares. The server adds any label that the file lists.
import { changeConfig } from "../lib/config.js";

const lists = (table, label) => Object.hasOwn(table?.memory ?? {}, label);

/** The tables that give these agents a block with this label, each as its key in the file. */
export function tablesDeclaring(config, agents, label) {
  const names = agents.flatMap((agent) => agent.declared_as ?? []);
  const own = names.filter((name) => lists(config?.agents?.[name], label)).map((name) => ["agents", name]);
  return names.length && lists(config?.defaults, label) ? [...own, ["defaults"]] : own;
}

/** Takes the label out of the file for these agents. With `renamed`, each of them lists that in its place. */
export function undeclare(agents, label, renamed) {
  return changeConfig((config) => {
    const removals = tablesDeclaring(config, agents, label).map((table) => [[...table, "memory", label], null]);
    const additions = agents.flatMap(({ declared_as: name }) => {
      const table = name && [config.agents?.[name], config.defaults].find((each) => lists(each, label));
      return renamed && table ? [[["agents", name, "memory", renamed], table.memory[label]]] : [];
    });
    return [...additions, ...removals];
  });
}
