// The parts of one audience's memory, as the chat's panel and a user's page show them.
import { showsHit } from "../chat/links.js";
import { lazy } from "../lib/lazy.js";
import { html, useState } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Segments } from "../parts/form.js";
import { Blocks } from "./blocks.js";

const Archive = lazy(() => import("./archive.js"), "Archive");
const Facts = lazy(() => import("./facts.js"), "Facts");
const Files = lazy(() => import("./files.js"), "Files");
const Forget = lazy(() => import("./forget.js"), "Forget");
const Search = lazy(() => import("./search.js"), "Search");

export function ForgetButton({ agentId, whose, look }) {
  const content = (close) => html`<${Forget} agentId=${agentId} whose=${whose} onDone=${close} />`;
  return html`<${DialogButton} wide look=${look} title="Forget" content=${content}>Forget…<//>`;
}

/** Facts and passages are kept under `owner`, whoever speaks. `afterBlocks(blocks)` draws more below the blocks. */
export function MemoryViews({ owner, speaker = owner, whose = null, isolated, revision, afterBlocks }) {
  const [chosen, choose] = useState(() => (showsHit() ? "Search" : "Blocks"));
  const scope = { key: `${owner.id} ${whose}`, agentId: owner.id, whose };
  const views = {
    Blocks:
      () => html`<${Blocks} key="${speaker.id} ${scope.key}" agentId=${speaker.id} ownerId=${owner.id} whose=${whose}
      isolated=${speaker.id === owner.id ? isolated : []} after=${afterBlocks} />`,
    Facts: () => html`<${Facts} ...${scope} />`,
    Archive: () => html`<${Archive} ...${scope} />`,
    Search: () => html`<${Search} ownerId=${owner.id} agentId=${speaker.id} whose=${whose} revision=${revision} />`,
    // Every user can read a folder, so it is no part of one person's memory.
    ...(!whose && { Files: () => html`<${Files} key=${speaker.id} agent=${speaker} />` }),
  };
  const view = chosen in views ? chosen : "Blocks";
  return html`<${Segments} label="Part of memory" options=${Object.keys(views)} value=${view} onChange=${choose} />
    <div class="stack" hidden=${view !== "Blocks"}>${views.Blocks()}</div>
    ${view !== "Blocks" && views[view]()}`;
}
