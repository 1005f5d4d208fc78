import { AgentLink } from "../agents/names.js";
import { patch, path, post, remove } from "../lib/api.js";
import { changeConfig } from "../lib/config.js";
import { clipped } from "../lib/format.js";
import { usePages } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/button.js";
import { ConfirmButton, DialogButton } from "../parts/dialog.js";
import { Status, When } from "../parts/labels.js";
import { Empty } from "../parts/states.js";
import { PagedTable } from "../parts/table.js";
import { toast } from "../parts/toasts.js";
import { FiringOutcome } from "../runs/outcome.js";
import { Destination } from "./destination.js";
import { HeartbeatForm, placeInConfig, ScheduleForm } from "./schedule-form.js";

// By source. A reminder or a scheduled message can't be edited.
const FORMS = { api: ScheduleForm, config: ScheduleForm, heartbeat: HeartbeatForm };

const nameOf = (schedule) => schedule.name || "Unnamed";

function timing({ cron, every, at, tz }) {
  if (cron) return html`<code class="whole">${cron}</code><small class="clip">${tz}</small>`;
  if (every) return `Every ${every}`;
  const on = (style) => new Date(at).toLocaleString([], style);
  return html`Once<small class="clip">${on({ dateStyle: "medium" })}</small><small class="clip">${on({ timeStyle: "short" })}</small>`;
}

function Firing({ firing }) {
  const when = html`<${When} date=${firing.created_at} />`;
  return html`<div class="row tight wrap" title=${firing.error}>
    <${FiringOutcome} firing=${firing} />${firing.run_id ? html`<a class="plain" href=${path`#/runs/${firing.run_id}`}>${when}</a>` : when}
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

const form = (Kind, schedule, reload) => (close) => {
  const done = () => {
    reload();
    close();
  };
  return html`<${Kind} schedule=${schedule} done=${done} />`;
};

function whyNoNextRun({ at, enabled, done_at: done, last_run: last }) {
  if (done) return "Done";
  if (enabled) return last && !last.ended_at ? "Under way" : "Done";
  // The server turns a one-time job off when it fails.
  return at && new Date(at) <= Date.now() && last?.status === "error" ? "Not tried again" : "Paused";
}

function NextRun({ schedule }) {
  return html`<${When} date=${schedule.next_run_at} otherwise=${whyNoNextRun(schedule)} /> <small>${schedule.postponed}</small>`;
}

function Actions({ schedule, reload }) {
  const [address, name] = [path`schedules/${schedule.id}`, nameOf(schedule)];
  const [Editor, inFile] = [FORMS[schedule.source], schedule.source === "config"];
  const erase = () =>
    inFile ? changeConfig((config) => [[placeInConfig(config, schedule.name), null]]) : remove(address);
  async function run() {
    await post(`${address}/run`);
    toast(`Started ${name}.`);
    reload();
  }
  return html`<div class="row tight end">
    <${Button} look="small" onClick=${run}>Run now<//>
    <${DialogButton} look="quiet small" icon="edit" label="Edit ${name}" title="Edit ${name}" disabled=${!Editor} content=${form(Editor, schedule, reload)} />
    <${Button} look="quiet small" icon=${schedule.enabled ? "pause" : "play"} label="${schedule.enabled ? "Pause" : "Resume"} ${name}"
      disabled=${Boolean(schedule.done_at) && schedule.enabled} onClick=${() => patch(address, { enabled: !schedule.enabled }).then(reload)} />
    <${DialogButton} wide look="quiet small" icon="history" label="Log of ${name}" title="Log of ${name}" content=${() => html`<${Log} schedule=${schedule} />`} />
    <${ConfirmButton} look="quiet small" label="Delete ${name}" title="Delete ${name}?" 
      warning=${inFile ? "It is taken out of scrubjay.toml, and will not run again." : "It will not run again."}
      disabled=${schedule.source === "heartbeat"} onConfirm=${() => erase().then(reload)} />
  </div>`;
}

export function Schedules() {
  const pages = usePages("schedules", {}, { on: ["schedules", "config", "pairings"] });
  const columns = {
    Schedule: (each) =>
      html`<strong>${nameOf(each)}</strong><small class="clip" title=${each.message}>${clipped(each.message, 40)}</small>`,
    Agent: (each) => html`<${AgentLink} id=${each.agent_id} />`,
    When: timing,
    "Delivers to": (each) => html`<${Destination} delivery=${each.delivers_to} />`,
    "Next run": (each) => html`<${NextRun} schedule=${each} />`,
    "Last run": (each) =>
      each.last_run ? html`<${Firing} firing=${each.last_run} />` : html`<span class="muted">Never</span>`,
    Actions: (each) => html`<${Actions} schedule=${each} reload=${pages.reload} />`,
  };
  return html`<div class="row between">
      <p class="muted">Messages that are sent to an agent on a timer.</p>
      <${DialogButton} icon="add" look="primary" title="New schedule" content=${form(ScheduleForm, null, pages.reload)}>
        New schedule
      <//>
    </div>
    <${PagedTable} label="Schedules" pages=${pages} columns=${columns}
      empty=${html`<${Empty} icon="automation" title="No schedules yet">Add one here, or under <code>[[cron]]</code> in scrubjay.toml.<//>`} />`;
}
