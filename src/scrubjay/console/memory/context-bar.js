// What fills the context window.

import { path } from "../lib/api.js";
import { number, percent, short } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Loaded } from "../parts/states.js";

needStyles("figures");

const PARTS = {
  Instructions: ["system", "tool_usage_rules"],
  Tools: ["functions_definitions"],
  Blocks: ["core_memory"],
  Files: ["directories"],
  Summary: ["summary_memory"],
  Messages: ["messages"],
  Recalled: ["external_memory_summary"],
};

function Bar({ context }) {
  const { context_window_size_current: used, context_window_size_max: most } = context;
  const parts = Object.entries(PARTS)
    .map(([name, keys], index) => ({
      name,
      colour: `series-${name === "Recalled" ? "pale" : index}`,
      tokens: keys.reduce((sum, key) => sum + context[`num_tokens_${key}`], 0),
    }))
    .filter((part) => part.tokens);
  return html`<section class="stack tight" aria-label="Context window">
    <div class="row between"><small>Context window</small><small>${short(used)} of ${short(most)} tokens</small></div>
    <div class="meter" aria-hidden="true">
      <div style=${{ width: percent(used, most) }}>
        ${parts.map(({ colour, tokens }) => html`<i class=${colour} style=${{ flexGrow: tokens }} />`)}
      </div>
    </div>
    <ul class="legend columns">
      ${parts.map(({ name, colour, tokens }) => html`<li><i class=${colour} />${name} <b>${number(tokens)}</b></li>`)}
    </ul>
  </section>`;
}

export function ContextBar({ agentId, conversation, whose, revision }) {
  const found = useGet(
    revision && path`agents/${agentId}/context`,
    { conversation_id: conversation, audience: whose, include_image_data: false },
    { revision, on: ["blocks", "agents", "folders", "files", "facts", "config"], gap: 2000 },
  );
  return html`<${Loaded} from=${found}>${(context) => html`<${Bar} context=${context} />`}<//>`;
}
