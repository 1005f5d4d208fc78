// Says all that deleting an agent would take and leave, and then does it.
import { path, remove, withQuery } from "../lib/api.js";
import { AdminOnly } from "../lib/config.js";
import { count } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { go } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Form } from "../parts/form.js";
import { Loaded } from "../parts/states.js";
import { toast } from "../parts/toasts.js";
import { counted, Inventory, named } from "./inventory.js";

needStyles("admin");

const goes = (plan) => [
  counted(plan.conversations, "conversation", ", with all runs and facts"),
  plan.users > 0 && `All that it knows of ${count(plan.users, "user")}`,
  plan.groups > 0 && `All that it knows of ${count(plan.groups, "group")}`,
  named("Schedules", plan.schedules),
  counted(plan.reminders, "reminder"),
  named("Memory blocks that no other agent shares", plan.blocks),
  counted(plan.passages, "archival passage"),
  plan.workspace && "Its workspace, with the files in it",
  named("Sleep-time agents", plan.helpers),
  named("Routes to it from the channels", plan.config.bindings),
  named("Handoffs to it from", plan.config.handoffs),
  plan.declared_as && `Its table [agents.${plan.declared_as}] in scrubjay.toml`,
];

const stays = (plan) => [
  named("Shared memory blocks", plan.shared_blocks),
  plan.shared_archive && "Its archive, which other agents share",
  named("Folders, with their files", plan.folders),
  plan.named_workspace && "The folder that was named as its workspace",
  named("Agents whose handoffs to it stop working", plan.handoffs),
  "Its tools, its messages in other agents' conversations, and the record of what it cost",
];

export function DeleteAgent({ agent, admin, close }) {
  const found = useGet(path`agents/${agent.id}/deletion`, {}, { on: ["schedules", "config"] });
  async function erase({ config }) {
    await remove(
      config.names_it ? path`config/agents/${agent.id}` : withQuery(path`agents/${agent.id}`, { purge: true }),
    );
    toast(`${agent.name} was deleted.`);
    go("#/agents", { replace: true });
  }
  function content(plan) {
    const lists = html`<${Inventory} title="Deleted with it" items=${goes(plan)} /><${Inventory} title="Stays" items=${stays(plan)} />`;
    const { channels, names_it } = plan.config;
    if (names_it && !admin)
      return html`<div class="stack">${lists}<${AdminOnly} what="This agent, or its use, is" /></div>`;
    if (channels.length)
      return html`<div class="stack">${lists}<p class="notice warn"><span>
        It answers on ${channels.join(", ")}. First give that to another agent, or remove it, under <a href="#/automation/channels">Channels</a>.
      </span></p></div>`;
    return html`<${Form} action="Delete" look="danger" onCancel=${close} onSubmit=${() => erase(plan)}>
      ${lists}<p>This can't be undone.</p>
    <//>`;
  }
  return html`<${Loaded} from=${found}>${content}<//>`;
}
