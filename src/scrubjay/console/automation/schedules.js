import { AgentLink } from "../agents/names.js";
import { patch, path, post, remove } from "../lib/api.js";
import { clipped, dateTime } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Status, When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { NewSchedule } from "./new-schedule.js";

const nameOf = (schedule) => schedule.name || "Unnamed";

function timing({ cron, every, at, tz }) {
  if (cron) return html`<code class="whole">${cron}</code><small class="clip">${tz}</small>`;
  return every ? `Every ${every}` : `Once, ${dateTime(at)}`;
}

function Firing({ firing }) {
  const when = html`<${When} date=${firing.created_at} />`;
  return html`<div class="row tight" title=${firing.error}>
    <${Status} value=${firing.status} />${firing.run_id ? html`<a class="plain" href=${path`#/runs/${firing.run_id}`}>${when}</a>` : when}
  </div>`;
}

function Log({ schedule }) {
  const columns = {
    Run: (firing) => html`<${Firing} firing=${firing} />`,
    Outcome: (firing) => clipped(firing.error ?? firing.summary ?? "", 300),
    Delivery: (firing) => html`<${Status} value=${firing.delivery_status} /> <small>${firing.delivery_error}</small>`,
  };
  const pages = usePages(
    path`schedules/${schedule.id}/runs`,
    {},
    { size: 10, local: true, on: ["schedules", "deliveries"] },
  );
  return html`<div class="stack"><${PagedTable} label="Log" pages=${pages} columns=${columns} empty=${html`<${Empty} title="It hasn't run yet" />`} /></div>`;
}

function Actions({ schedule, reload }) {
  const [address, name] = [path`schedules/${schedule.id}`, nameOf(schedule)];
  async function run() {
    await post(`${address}/run`);
    toast(`Started ${name}.`);
    reload();
  }
  return html`<div class="row tight end">
    <${Button} look="small" onClick=${run}>Run now<//>
    <${Button} look="quiet small" icon=${schedule.enabled ? "pause" : "play"} label="${schedule.enabled ? "Pause" : "Resume"} ${name}"
      onClick=${() => patch(address, { enabled: !schedule.enabled }).then(reload)} />
    <${DialogButton} wide look="quiet small" icon="history" label="Log of ${name}" title="Log of ${name}" content=${() => html`<${Log} schedule=${schedule} />`} />
    <${ConfirmButton} look="quiet small" label="Delete ${name}" title="Delete ${name}?" warning="It will not run again."
      disabled=${["config", "heartbeat"].includes(schedule.source)} onConfirm=${() => remove(address).then(reload)} />
  </div>`;
}

export function Schedules() {
  const pages = usePages("schedules", {}, { on: ["schedules", "deliveries"] });
  const columns = {
    Schedule: (each) =>
      html`<strong>${nameOf(each)}</strong><small class="clip" title=${each.message}>${clipped(each.message, 40)}</small>`,
    Agent: (each) => html`<${AgentLink} id=${each.agent_id} />`,
    When: timing,
    "Next run": (each) =>
      html`<${When} date=${each.next_run_at} otherwise=${each.enabled ? "Done" : "Paused"} /> <small>${each.postponed}</small>`,
    "Last run": (each) =>
      each.last_run ? html`<${Firing} firing=${each.last_run} />` : html`<span class="muted">Never</span>`,
    Actions: (each) => html`<${Actions} schedule=${each} reload=${pages.reload} />`,
  };
  return html`<div class="row between">
      <p class="muted">Messages that are sent to an agent on a timer.</p>
      <${DialogButton} icon="add" look="primary" title="New schedule" content=${(close) => html`<${NewSchedule} close=${close} reload=${pages.reload} />`}>
        New schedule
      <//>
    </div>
    <${PagedTable} label="Schedules" pages=${pages} columns=${columns}
      empty=${html`<${Empty} icon="automation" title="No schedules yet">Add one here, or under <code>[[cron]]</code> in scrubjay.toml.<//>`} />`;
}
