// Tool calls that wait for a decision. The server takes the answers to all of them together.
import { indented } from "../lib/format.js";
import { html, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { Code } from "../parts/fold.js";

export function Approval({ session, request }) {
  const calls = request.tool_calls;
  const [decisions, setDecisions] = useState({});
  const [reason, setReason] = useState("");
  const answering = useRef(false);
  async function decide(call, approve) {
    if (answering.current) return;
    const decided = { ...decisions, [call.tool_call_id]: approve };
    setDecisions(decided);
    if (!calls.every((each) => each.tool_call_id in decided)) return;
    const approvals = Object.entries(decided).map(([id, yes]) => ({
      tool_call_id: id,
      approve: yes,
      reason: yes ? null : reason || null,
    }));
    answering.current = true;
    try {
      await session.send({ type: "approval", approvals });
    } catch (error) {
      answering.current = false;
      setDecisions(decisions);
      throw error;
    }
  }
  const choice = (call, approve, text) => {
    const chosen = decisions[call.tool_call_id];
    return html`<${Button} look=${(chosen ?? true) === approve ? "primary" : ""} icon=${chosen === approve ? "check" : null}
      aria-pressed=${chosen === approve} onClick=${() => decide(call, approve)}>${text}<//>`;
  };
  return html`<section class="approval stack" aria-label="Approval">
    ${calls.map(
      (call) => html`<div class="stack tight" role="group" aria-label=${call.name}>
      <div class="row between wrap">
        <strong>Allow <code>${call.name}</code>?</strong>
        <div class="row">${choice(call, false, "Deny")}${choice(call, true, "Approve")}</div>
      </div>
      <${Code} text=${indented(call.arguments)} />
    </div>`,
    )}
    <input aria-label="Reason for denying" placeholder="Reason for denying (optional)" value=${reason}
      onInput=${(event) => setReason(event.target.value)} />
  </section>`;
}
