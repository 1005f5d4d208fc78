// Forgetting by search: find what tells of a subject, choose among it, and erase that for good.
import { post, withQuery } from "../lib/api.js";
import { clipped, count } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Fold } from "../parts/fold.js";
import { Field, Form } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";

const LIMIT = 200;
const PREVIEW = 300;
const KINDS = {
  user: "Message",
  assistant: "Agent's reply",
  system: "System message",
  summary: "Summary",
  tool: "Tool call or result",
  passage: "Archival memory",
  fact: "Fact",
  block: "Sentences of a block, in any version",
};

const listed = new Intl.ListFormat("en");

/** Takes the focus, since what had it has gone. */
function Focused({ children }) {
  const element = useRef();
  useLayoutEffect(() => element.current.focus(), []);
  return html`<strong class="outcome" ref=${element} tabindex="-1">${children}</strong>`;
}

function Match({ match, chosen, onChange }) {
  const { kind, text, created_at: date } = match;
  return html`<li>
    <label class="check">
      <input type="checkbox" checked=${chosen} onInput=${(event) => onChange(event.target.checked)} />
      <span class="grow"><small>${KINDS[kind] ?? kind} · <${When} date=${date} /></small><span class="prose" dir="auto">${clipped(text, PREVIEW)}</span></span>
    </label>
    ${text.length > PREVIEW && html`<${Fold} summary="Whole text"><p class="prose" dir="auto">${text}</p><//>`}
  </li>`;
}

function Matches({ matches, onErase, onCancel }) {
  const [spared, setSpared] = useState([]);
  const chosen = matches.filter(({ id }) => !spared.includes(id));
  const choose = (id, on) => setSpared((old) => (on ? old.filter((other) => other !== id) : [...old, id]));
  return html`<${Form} action="Forget ${count(chosen.length, "item")}" look="danger" guard=${false} onSubmit=${() => onErase(chosen)} onCancel=${onCancel}>
    <div class="row between">
      <strong role="status">${count(matches.length, "item")} found${matches.length === LIMIT ? ", and there may be more" : ""}</strong>
      <${Button} look="quiet small" onClick=${() => setSpared(spared.length ? [] : matches.map(({ id }) => id))}>${spared.length ? "Tick all" : "Untick all"}<//>
    </div>
    <ul class="card rows records matches" aria-label="Matches">
      ${matches.map((match) => html`<${Match} key=${match.id} match=${match} chosen=${chosen.includes(match)} onChange=${(on) => choose(match.id, on)} />`)}
    </ul>
    <small>What is ticked goes for good. So do its copies, and the facts and memories that were made from it, even if those aren't ticked. Files, backups and exports stay as they are.</small>
  <//>`;
}

function Report({ results, number, onDone }) {
  const idsIn = (...keys) =>
    new Set(results.flatMap((each) => keys.flatMap((key) => each[key])).map((each) => each.id ?? each));
  const gone = idsIn("id", "erased_summary_ids", "erased_passage_ids");
  const left = Object.entries({
    "later version of a block": "blocks",
    message: "quoting_message_ids",
    "archival memory": "passages",
    summary: "summaries",
    schedule: "schedules",
  }).filter(([, key]) => [...idsIn(key)].some((id) => !gone.has(id)));
  const sentences = [...idsIn("erased_sentences")];
  return html`<${Focused}>Forgot ${count(number, "item")}, with any copies.<//>
    ${sentences.length > 0 && html`<div><small>Taken out of blocks</small><ul>${sentences.map((each) => html`<li dir="auto">${each}</li>`)}</ul></div>`}
    ${left.length > 0 && html`<p>At least one ${listed.format(left.map(([noun]) => noun))} may still tell of it. Search again, also in other words.</p>`}
    ${results.some((each) => !each.log_emptied) && html`<small>The database's own log keeps it until that is recycled.</small>`}
    <div class="row end"><${Button} onClick=${onDone}>Done<//></div>`;
}

export function Forget({ agentId, whose, onDone }) {
  const [{ query, matches, erased }, setState] = useState({});
  const find = async (words) =>
    (
      await post(withQuery("forget/search", { audience: whose }), { agent_id: agentId, query: words, limit: LIMIT })
    ).slice(0, LIMIT);
  const search = async ({ words }) => setState({ query: words, matches: await find(words) });
  async function erase(chosen) {
    if (!chosen.length) throw new Error("Tick what is to be forgotten.");
    // A block may have gained matching sentences, and only what has been shown may go.
    const now = await find(query);
    if (!chosen.every(({ id, text }) => now.some((each) => each.id === id && each.text === text))) {
      setState({ query, matches: now });
      throw new Error("Some of these have just changed, so nothing was erased. Check the list again.");
    }
    const results = await post("forget/matches", { ids: chosen.map(({ id }) => id), query });
    setState({ erased: { results, number: chosen.length } });
  }
  const searched = whose
    ? `what the agent holds of ${whose.replace(/^user:/, "")}`
    : "your own messages and memory, not any user's";
  return html`<div class="stack">
    <${Form} action="Find" look="" guard=${false} onSubmit=${search}>
      <${Field} label="Words" name="words" required focused maxlength="1000" hint="Searches ${searched}. A match has every word. Nothing is erased yet." />
    <//>
    ${matches?.length === 0 && html`<div role="status"><${Empty} icon="search" title="Nothing has all of these words" /></div>`}
    ${matches?.length > 0 && html`<${Matches} key=${query} matches=${matches} onErase=${erase} onCancel=${onDone} />`}
    ${erased && html`<${Report} ...${erased} onDone=${onDone} />`}
  </div>`;
}
