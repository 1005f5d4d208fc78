// Every tool call that waits for an answer, of all agents and users.
import { AgentLink, useAgentName } from "../agents/names.js";
import { path, request } from "../lib/api.js";
import { indented } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { chatLink, useTitle } from "../lib/route.js";
import { html, useRef, useState } from "../lib/ui.js";
import { useUnsaved } from "../lib/unsaved.js";
import { Button } from "../parts/button.js";
import { Code } from "../parts/fold.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

function Whom({ asked: { user_id: user, audience } }) {
  if (user) return html`<a class="plain" href=${path`#/users/${user}`}>${user}</a>`;
  return audience === "owner" ? "the owner" : `the group ${audience.replace(/^group:/, "")}`;
}

/** Returns once the answer is accepted. The turn goes on by itself. */
async function send(asked, approvals) {
  const body = { messages: [{ type: "approval", approvals }] };
  const response = await request("POST", path`conversations/${asked.conversation_id}/messages`, { body });
  await response.body.cancel();
}

function Request({ asked, reload }) {
  const { tool_calls: calls, client_tool_call_ids: forClient } = asked;
  const [reason, setReason] = useState("");
  const [allowed, setAllowed] = useState(() => calls.map((call) => call.tool_call_id));
  const [answered, setAnswered] = useState(false);
  const element = useRef();
  const [agent, names] = [useAgentName(asked.speaker_id), calls.map((call) => call.name).join(", ")];
  useUnsaved(reason !== "" && !answered, element);
  async function answer(ids) {
    const decisions = calls.map(({ tool_call_id }) => {
      const approve = ids.includes(tool_call_id);
      return { tool_call_id, approve, reason: (!approve && reason.trim()) || null };
    });
    setAnswered(true);
    try {
      await send(asked, decisions);
      toast(`${ids.length ? "Approved" : "Denied"} ${agent}'s request.`);
    } catch (error) {
      setAnswered(false);
      throw error;
    } finally {
      reload();
    }
  }
  const toggle = (id) => setAllowed(allowed.includes(id) ? allowed.filter((each) => each !== id) : [...allowed, id]);
  const heading = ({ name, tool_call_id: id }) =>
    calls.length > 1 && !forClient.length
      ? html`<label class="check"><input type="checkbox" checked=${allowed.includes(id)} onChange=${() => toggle(id)} />Allow <code class="clip">${name}</code></label>`
      : html`<strong>${name}</strong>`;
  return html`<div class="stack tight grow" role="group" aria-label="${agent} asks to run ${names}" ref=${element}>
    <div class="row between wrap baseline">
      <span><strong><${AgentLink} id=${asked.speaker_id} /></strong> asks, for <${Whom} asked=${asked} /></span>
      <small>
        <${When} date=${asked.created_at} /> · <a href=${chatLink(asked.agent_id, asked.conversation_id)}>Conversation</a>
        ${" · "}<a href=${path`#/runs/${asked.run_id}`}>Run</a>
      </small>
    </div>
    ${calls.map((call) => html`${heading(call)}<${Code} text=${indented(call.arguments)} />`)}
    ${forClient.length > 0 && html`<small>This needs a tool of the client that started the turn, such as the terminal. Answer it there, or deny it here.</small>`}
    ${asked.expires_at && html`<small>Without an answer, it is denied <${When} date=${asked.expires_at} />.</small>`}
    <div class="pair">
      <input aria-label="Reason for denying" placeholder="Reason for denying (optional)" value=${reason} onInput=${({ target }) => setReason(target.value)} />
      <div class="row end">
        <${Button} label="Deny ${names} for ${agent}" disabled=${answered} onClick=${() => answer([])}>Deny<//>
        ${
          !forClient.length &&
          html`<${Button} look="primary" label="Approve ${names} for ${agent}" disabled=${answered || !allowed.length} onClick=${() => answer(allowed)}>
            ${allowed.length < calls.length ? `Approve ${allowed.length} of ${calls.length}` : "Approve"}
          <//>`
        }
      </div>
    </div>
  </div>`;
}

export function ApprovalsPage() {
  useTitle("Approvals");
  const pages = usePages("approvals", { order: "asc" }, { on: ["approvals"], gap: 250 });
  const empty = html`<${Empty} icon="approvals" title="Nothing is waiting">A tool call that needs approval appears here.<//>`;
  return html`<div class="page">
    <div><h1>Approvals</h1><p class="muted">Tool calls that wait for an answer, oldest first.</p></div>
    <${Loaded} from=${pages} empty=${empty}>
      ${(rows) => html`<${Rows} label="Requests" rows=${rows} source=${pages.url}>${(asked) => html`<${Request} asked=${asked} reload=${pages.reload} />`}<//>`}
    <//>
    <${Pager} pages=${pages} />
  </div>`;
}
