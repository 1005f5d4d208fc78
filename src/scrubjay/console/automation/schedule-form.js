// Adds or changes a schedule. One that scrubjay.toml declares is changed in that file.
import { AgentField } from "../agents/field.js";
import { patch, path, post } from "../lib/api.js";
import { changeConfig } from "../lib/config.js";
import { useGet } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { Field, Form } from "../parts/form.js";
import { SavedInFile } from "../parts/saved-in-file.js";
import { Loaded } from "../parts/states.js";
import { DeliveryFields, deliveryFrom } from "./destination.js";

const HERE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const TIMINGS = {
  every: { text: "At an interval", field: { label: "Interval", placeholder: "30m, 2h or 1d" } },
  cron: { text: "By cron expression", field: { label: "Cron expression", placeholder: "0 8 * * 1-5" } },
  at: { text: "Once", field: { label: "Time", type: "datetime-local", hint: `In ${HERE} time.` } },
};

function localTime(date) {
  const time = new Date(date);
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function placeInConfig(config, name) {
  const index = (config.cron ?? []).findIndex((job) => job.name === name);
  if (index < 0) throw new Error(`${name} is no longer in scrubjay.toml.`);
  return ["cron", index];
}

/** Only what differs from `before`, so that an edit leaves alone what it did not touch. */
function changesOf({ name, agent, message, session, ...fields }, kind, before) {
  const differs = ([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key] ?? null);
  const wanted = { name, agent, message, session, delivery: deliveryFrom(fields, before.delivery) };
  const changes = Object.fromEntries(Object.entries(wanted).filter(differs));
  const tz = { cron: fields.tz, at: HERE }[kind];
  if (fields[kind] === before[kind] && (kind !== "cron" || tz === before.tz)) return changes;
  const cleared = { at: null, every: null, cron: null, ...(kind !== "cron" && { stagger: null }) };
  if (kind === "at" && !before.at) cleared.delete_after_run = null; // it meant nothing while the schedule recurred
  return { ...changes, ...cleared, [kind]: fields[kind], tz: tz ?? null };
}

async function save(schedule, changes) {
  if (!schedule) return post("schedules", changes);
  const address = path`schedules/${schedule.id}`;
  if (schedule.source === "config")
    return changeConfig((config) =>
      Object.entries(changes).map(([key, value]) => [[...placeInConfig(config, schedule.name), key], value]),
    );
  // A one-time schedule that failed is paused, and a new time is meant to run.
  const spent = changes.at && schedule.at && schedule.last_run?.slot;
  return patch(address, { ...changes, ...(spent && { enabled: true }) });
}

function Fields({ schedule, agentName, done }) {
  const [before] = useState({ ...schedule, agent: agentName, at: schedule?.at && localTime(schedule.at) });
  const [kind, setKind] = useState(Object.keys(TIMINGS).find((each) => before[each]) ?? "every");
  const [past, setPast] = useState(null); // the time that was warned of
  async function submit(fields) {
    const changes = changesOf(fields, kind, before);
    if (changes.at && new Date(changes.at) <= new Date() && changes.at !== past) {
      setPast(changes.at);
      throw new Error("That time has passed, so the schedule would run at once. Choose a later time, or run it now.");
    }
    if (Object.keys(changes).length) await save(schedule, changes);
    done();
  }
  function chooseKind({ target }) {
    setKind(target.value);
    setPast(null);
  }
  const action = past ? "Save and run now" : schedule ? "Save" : "Create schedule";
  return html`<${Form} action=${action} onSubmit=${submit} onCancel=${done}>
    ${schedule?.source === "config" && html`<${SavedInFile} what="This schedule is" />`}
    <div class="pair">
      <${Field} label="Name" name="name" required=${!schedule || schedule.source === "config"} maxlength="200" defaultValue=${before.name} />
      <${AgentField} defaultValue=${before.agent} />
      <${Field} label="Repeat" as="select" value=${kind} onChange=${chooseKind}>
        ${Object.entries(TIMINGS).map(([value, { text }]) => html`<option value=${value}>${text}</option>`)}
      <//>
      <${Field} key=${kind} name=${kind} required defaultValue=${before[kind]} onInput=${() => setPast(null)} ...${TIMINGS[kind].field} />
      ${kind === "cron" && html`<${Field} label="Time zone" name="tz" required defaultValue=${before.tz ?? HERE} />`}
    </div>
    <${Field} label="Message" name="message" as="textarea" rows="3" required defaultValue=${before.message} />
    <${Field} label="Runs in" name="session" as="select">
      <option value="isolated">A fresh conversation each time</option>
      <option value="main" defaultSelected=${before.session === "main"}>The main conversation</option>
    <//>
    <${DeliveryFields} delivery=${before.delivery} />
  <//>`;
}

export function ScheduleForm({ schedule, done }) {
  const agent = useGet(schedule && path`agents/${schedule.agent_id}`, { include_relationships: "tags" });
  if (!schedule) return html`<${Fields} done=${done} />`;
  return html`<${Loaded} from=${agent}>${(found) => html`<${Fields} schedule=${schedule} agentName=${found.declared_as ?? found.name} done=${done} />`}<//>`;
}

/** The rest of a heartbeat's keys are changed in the file itself. */
export function HeartbeatForm({ schedule, done }) {
  const [before] = useState({ every: schedule.every, prompt: schedule.message });
  async function submit(fields) {
    const changed = Object.entries(fields).filter(([key, value]) => value !== before[key]);
    const tableOf = (config) =>
      Object.values(config.agents).some((agent) => agent.heartbeat) ? ["agents", schedule.agent] : ["defaults"];
    if (changed.length)
      await changeConfig((config) =>
        changed.map(([key, value]) => [[...tableOf(config), "heartbeat", key], value || null]),
      );
    done();
  }
  return html`<${Form} onSubmit=${submit} onCancel=${done}>
    <${SavedInFile} what="This heartbeat is">If all agents take theirs from its defaults, they all change.<//>
    <${Field} name="every" required defaultValue=${before.every} ...${TIMINGS.every.field} />
    <${Field} label="Message" name="prompt" as="textarea" rows="4" defaultValue=${before.prompt} hint="Empty it for the built-in one." />
  <//>`;
}
