import { post } from "../lib/api.js";
import { useGet, useSettled } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";

const TIMINGS = {
  every: { text: "At an interval", field: { label: "Interval", placeholder: "30m, 2h or 1d" } },
  cron: { text: "By cron expression", field: { label: "Cron expression", placeholder: "0 8 * * 1-5" } },
  at: { text: "Once", field: { label: "Time", type: "datetime-local" } },
};

export function NewSchedule({ close, reload }) {
  const [kind, setKind] = useState("every");
  const [typed, setTyped] = useState("");
  const agents =
    useGet("agents/", { query_text: useSettled(typed), limit: 20, include_relationships: "tags" }, { keep: true })
      .data ?? [];
  const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
  async function create(fields) {
    await post("schedules", { ...fields, ...(kind !== "every" && { tz }) });
    reload();
    close();
  }
  return html`<${Form} action="Create schedule" onSubmit=${create} onCancel=${close}>
    <div class="pair">
      <${Field} label="Name" name="name" required maxlength="200" />
      <${Field} label="Agent" name="agent" required list="agents" placeholder="Its name or id" onInput=${(event) => setTyped(event.target.value)} />
      <${Field} label="Repeat" as="select" value=${kind} onChange=${(event) => setKind(event.target.value)}>
        ${Object.entries(TIMINGS).map(([value, { text }]) => html`<option value=${value}>${text}</option>`)}
      <//>
      <${Field} key=${kind} name=${kind} required hint=${kind === "every" ? null : `In ${tz} time.`} ...${TIMINGS[kind].field} />
    </div>
    <datalist id="agents">${agents.map(({ name }) => html`<option value=${name} />`)}</datalist>
    <${Field} label="Message" name="message" as="textarea" rows="3" required />
    <${Field} label="Runs in" name="session" as="select">
      <option value="isolated">A fresh conversation each time</option>
      <option value="main">The main conversation</option>
    <//>
  <//>`;
}
