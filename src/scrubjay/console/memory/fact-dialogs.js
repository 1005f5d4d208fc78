// The dialogs of one fact: its source, correcting it, and forgetting it.
import { get, patch, path, post } from "../lib/api.js";
import { dateTime, textOf } from "../lib/format.js";
import { useGet } from "../lib/loading.js";
import { chatLink } from "../lib/route.js";
import { html, useRef } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { Loaded } from "../parts/states.js";
import { toast } from "../parts/toasts.js";

function Quoted({ text, quote }) {
  const at = quote ? text.indexOf(quote) : -1;
  return at < 0 ? text : html`${text.slice(0, at)}<mark>${quote}</mark>${text.slice(at + quote.length)}`;
}

export function FactSource({ agentId, fact }) {
  const found = useGet(path`messages/${fact.message_id}`, {}, { on: ["messages"] });
  const runId = found.data?.[0]?.run_id; // an imported message has none
  const run = useGet(runId && path`runs/${runId}`).data;
  return html`<${Loaded} from=${found}>
    ${([message]) => html`<div class="stack">
      <div class="diff prose" dir="auto"><${Quoted} text=${textOf(message?.content)} quote=${fact.quote} /></div>
      <div class="row between wrap">
        <small>${dateTime(fact.valid_from)}</small>
        ${run && html`<a class="button" href=${chatLink(agentId, run.conversation_id, fact.message_id)}>Open the conversation</a>`}
      </div>
    </div>`}
  <//>`;
}

export function CorrectFact({ address, fact, onDone }) {
  const opened = useRef(fact).current; // later changes must not overwrite what is being typed
  const seen = useRef(fact.text);
  async function save({ text, topic, core, holds }) {
    // A clock that is behind must not end the fact before it began.
    const now = new Date(Math.max(Date.now(), Date.parse(opened.valid_from) + 1)).toISOString();
    const changes = {
      ...(text !== opened.text && { text, expected_text: seen.current }),
      ...(topic !== opened.topic && { topic }),
      ...(Boolean(core) !== opened.core && { core: Boolean(core) }),
      ...(Boolean(holds) === Boolean(opened.valid_to) && { valid_to: holds ? null : now }),
    };
    try {
      if (Object.keys(changes).length) await patch(address, changes);
    } catch (error) {
      if (error.status !== 409) throw error;
      seen.current = (await get(address)).text;
      throw new Error(`It was just changed to “${seen.current}” Save again to replace that.`);
    }
    onDone();
  }
  return html`<${Form} onSubmit=${save} onCancel=${onDone}>
    <${Field} label="Fact" name="text" as="textarea" rows="3" dir="auto" required maxlength="1000" defaultValue=${opened.text}
      hint="The old wording is erased, and no earlier message brings it back." />
    <${Field} label="Topic" name="topic" required maxlength="100" defaultValue=${opened.topic} />
    <label class="check"><input type="checkbox" name="holds" defaultChecked=${!opened.valid_to} />It is still true</label>
    <label class="check"><input type="checkbox" name="core" defaultChecked=${opened.core} />Recall it in every conversation</label>
  <//>`;
}

export function ForgetFact({ fact, onDone }) {
  async function forget({ source }) {
    await post("forget/matches", { ids: source ? [fact.id, fact.message_id] : [fact.id] });
    toast(source ? "Forgot the fact and its message." : "Forgot the fact.");
    onDone();
  }
  return html`<${Form} action="Forget" look="danger" guard=${false} onSubmit=${forget} onCancel=${onDone}>
    <p><q dir="auto">${fact.text}</q> is erased for good, with its copies.</p>
    ${
      fact.message_id &&
      html`<label class="check"><input type="checkbox" name="source" />Also forget its message</label>
      <small>The agent can still read a message that stays. One that goes takes its other facts with it.</small>`
    }
  <//>`;
}
