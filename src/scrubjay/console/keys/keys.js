// Named keys. A key's secret is shown once, when it is made.
import { path, post, remove, withQuery } from "../lib/api.js";
import { count, dollars } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { useTitle } from "../lib/route.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { useUnsaved } from "../lib/unsaved.js";
import { Button, CopyButton } from "../parts/button.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { When } from "../parts/labels.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { toast } from "../parts/toasts.js";

needStyles("admin");

const RIGHTS = { full: "Read and write", read: "Read only", metrics: "Metrics only" };
const NAME = { required: true, pattern: "[a-z0-9][a-z0-9_\\-]*", maxlength: 64, autocapitalize: "none" };

const hasExpired = (key) => key.expires_at && new Date(key.expires_at) < Date.now();
const isLive = (key) => !key.revoked_at && !hasExpired(key);

function Secret({ made, close }) {
  const element = useRef();
  useUnsaved(true, element);
  useEffect(() => element.current.querySelector("button").focus(), []);
  return html`<div class="stack" ref=${element}>
    <p role="status">Copy the key <strong>${made.name}</strong> now. It is not shown again.</p>
    <div class="row"><code class="secret grow">${made.key}</code><${CopyButton} text=${made.key} label="Copy the key" /></div>
    <div class="row end"><${Button} look="primary" onClick=${close}>Done<//></div>
  </div>`;
}

function NewKey({ close }) {
  const [made, setMade] = useState(null);
  async function create({ rate_limit, expires, daily, monthly, ...fields }) {
    const amount = (text) => (text === "" ? null : Number(text));
    const budget = daily || monthly ? { daily_usd: amount(daily), monthly_usd: amount(monthly) } : null;
    const expires_at = expires ? new Date(`${expires}T23:59:59`) : null;
    setMade(await post("keys/", { ...fields, rate_limit: amount(rate_limit), budget, expires_at }));
  }
  if (made) return html`<${Secret} made=${made} close=${close} />`;
  return html`<${Form} action="Create key" onSubmit=${create} onCancel=${close}>
    <div class="pair">
      <${Field} label="Name" name="name" ...${NAME} hint="Lower-case letters, digits, _ and -" />
      <${Field} label="Project" name="project" ...${NAME} defaultValue="default" hint="It reaches only this one. Yours is “default”." />
      <${Field} label="Rights" name="rights" as="select">${Object.entries(RIGHTS).map(([value, text]) => html`<option value=${value}>${text}</option>`)}<//>
      <${Field} label="Last day" name="expires" type="date" />
      <${Field} label="Dollars a day" name="daily" type="number" min="0" step="any" placeholder="No limit" />
      <${Field} label="Dollars a month" name="monthly" type="number" min="0" step="any" placeholder="No limit" />
      <${Field} label="Requests a minute" name="rate_limit" type="number" min="1" placeholder="No limit" />
    </div>
  <//>`;
}

function Revoke({ revoked, keys, close }) {
  const others = keys.filter(
    (key) => key !== revoked && isLive(key) && key.project === revoked.project && key.rights === "full",
  );
  async function revoke({ successor }) {
    const { schedules_paused: paused } = await remove(withQuery(path`keys/${revoked.id}`, { successor }));
    toast(`${revoked.name} is revoked.${paused ? ` Paused with it: ${count(paused, "schedule")}.` : ""}`);
    close();
  }
  return html`<${Form} action="Revoke" look="danger" guard=${false} onSubmit=${revoke} onCancel=${close}>
    <p>It stops working at once, with its access tokens, and its schedules are paused. Its project's data stays.</p>
    ${
      others.length > 0 &&
      html`<${Field} label="Keep its schedules running under" name="successor" as="select">
      <option value="">No key: pause them</option>${others.map((key) => html`<option value=${key.id}>${key.name}</option>`)}
    <//>`
    }
  <//>`;
}

function limits({ rate_limit: rate, budget }) {
  const spending = Object.entries({ day: budget?.daily_usd, month: budget?.monthly_usd }).filter(
    ([, usd]) => usd != null,
  );
  const all = [
    ...spending.map(([period, usd]) => `${dollars(usd)} a ${period}`),
    rate && `${count(rate, "request")} a minute`,
  ];
  return all.filter(Boolean).join(", ") || "None";
}

export function KeysPage() {
  useTitle("Keys");
  const keys = useGet("keys/", {}, { on: ["keys"] });
  if (keys.error?.status === 403)
    return html`<div class="page"><h1>Keys</h1><${Empty} icon="key" title="Keys need the admin key">A named key can't see or make others.<//></div>`;
  const columns = {
    Key: (key) => html`<strong class="clip">${key.name}</strong><small>sjk_…${key.hint}</small>`,
    Project: (key) => key.project,
    Rights: (key) => RIGHTS[key.rights],
    Limits: limits,
    Ends: (key) =>
      isLive(key)
        ? html`<${When} date=${key.expires_at} otherwise="Never" />`
        : html`<span class="badge">${key.revoked_at ? "Revoked" : "Expired"}</span>`,
    Actions: (key) =>
      !key.revoked_at &&
      html`<div class="row end"><${DialogButton} look="small risky" label="Revoke ${key.name}" title="Revoke ${key.name}?"
        content=${(close) => html`<${Revoke} revoked=${key} keys=${keys.data} close=${close} />`}>Revoke<//></div>`,
  };
  const empty = html`<${Empty} icon="key" title="No keys yet">Make one for each program that calls the server, so that you can limit and revoke it.<//>`;
  return html`<div class="page">
    <div class="row between wrap">
      <h1>Keys</h1>
      <${DialogButton} icon="add" look="primary" title="New key" content=${(close) => html`<${NewKey} close=${close} />`}>New key<//>
    </div>
    <${Loaded} from=${keys} empty=${empty}>
      ${(rows) => html`<${Table} label="Keys" rows=${rows.toSorted((a, b) => isLive(b) - isLive(a))} columns=${columns} />`}
    <//>
  </div>`;
}
