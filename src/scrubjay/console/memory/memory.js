// The panel beside the chat. After a handoff it shows the memory of the agent that is speaking.
import { needStyles } from "../lib/lazy.js";
import { html, useState } from "../lib/ui.js";
import { Segments } from "../parts/form.js";
import { Blocks } from "./blocks.js";
import { ContextBar } from "./context-bar.js";
import { Files } from "./files.js";
import { Search } from "./search.js";

needStyles("memory");

export function Memory({ owner, speaker, conversation, isolated, revision, whose }) {
  const [view, setView] = useState("Blocks");
  return html`<aside class="memory stack" aria-label="Memory">
    <h2>${speaker.id === owner.id ? "Memory" : `Memory of ${speaker.name}`}</h2>
    <${ContextBar} agentId=${owner.id} conversation=${conversation} revision=${revision} />
    ${whose && html`<small>Below is the owner's memory, not that of ${whose}.</small>`}
    <${Segments} label="Part of memory" options=${["Blocks", "Search", "Files"]} value=${view} onChange=${setView} />
    <div class="stack" hidden=${view !== "Blocks"}>
      <${Blocks} key=${speaker.id} agentId=${speaker.id} isolated=${speaker.id === owner.id ? isolated : []} revision=${revision} />
    </div>
    ${view === "Search" && html`<${Search} ownerId=${owner.id} agentId=${speaker.id} revision=${revision} />`}
    ${view === "Files" && html`<${Files} key=${speaker.id} agent=${speaker} />`}
  </aside>`;
}
