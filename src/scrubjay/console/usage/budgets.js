// The budgets of agents, their users and keys, against what each has spent.
import { AgentField } from "../agents/field.js";
import { AgentLink } from "../agents/names.js";
import { get, patch, path } from "../lib/api.js";
import { changeConfig } from "../lib/config.js";
import { dollars, percent } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { useGet, usePages } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Field, Form } from "../parts/form.js";
import { SavedInFile } from "../parts/saved-in-file.js";
import { Empty, Loaded } from "../parts/states.js";
import { PagedTable, Table } from "../parts/table.js";

needStyles("figures");

const LIVE = { on: ["usage", "agents", "keys", "config"], gap: 1000 };
const PERIODS = { daily_usd: "spent_today_usd", monthly_usd: "spent_this_month_usd" };

function Standing({ budget, period, whose }) {
  const [limit, spent] = [budget[period], budget[PERIODS[period]]];
  if (limit === null) return !whose && html`<div>${dollars(spent)} <small>no limit</small></div>`;
  const colour = spent >= limit ? "series-bad" : spent >= 0.8 * limit ? "series-2" : "series-0";
  return html`<div class="standing">
    <div>${dollars(spent)} <small>of ${dollars(limit)} ${whose}</small> ${spent >= limit && html`<span class="badge bad">Spent</span>`}</div>
    <div class="span" aria-hidden="true">${spent > 0 && html`<i class=${colour} style=${{ width: percent(spent, limit || spent) }} />`}</div>
  </div>`;
}

const standings = (period) => (row) =>
  html`<${Standing} budget=${row.budget} period=${period} />
    ${row.user_budget && html`<${Standing} budget=${row.user_budget} period=${period} whose="by the top user" />`}`;

const SPENDING = { Today: standings("daily_usd"), "This month": standings("monthly_usd") };

function Limits({ name, whose = "", budget }) {
  const field = (period, label) =>
    html`<${Field} label="${label}${whose} ($)" name="${name}.${period}" type="number" min="0" step="any" inputmode="decimal"
      placeholder="No limit" defaultValue=${budget?.[period]} />`;
  return html`<div class="pair">${field("daily_usd", "A day")}${field("monthly_usd", "A month")}</div>`;
}

/** The limits that are set, from a budget's fields or from what the API shows. */
function limitsOf(limitIn) {
  const given = Object.keys(PERIODS).filter((period) => (limitIn(period) ?? "") !== "");
  return Object.fromEntries(given.map((period) => [period, Number(limitIn(period))]));
}

/** An empty table is kept, as it also lifts a budget that [defaults] gives. */
async function saveForAgent(agent, budgets) {
  if (agent.declared_as) {
    const plan = (config) =>
      budgets.map(([name, limits]) => [
        ["agents", agent.declared_as, name],
        Object.keys(limits).length || config.defaults?.[name] ? limits : null,
      ]);
    return changeConfig(plan);
  }
  const address = path`agents/${agent.id}`;
  const { profile } = await get(address, { include_relationships: "tags" });
  return patch(address, { profile: { ...profile, ...Object.fromEntries(budgets) } });
}

function AgentBudget({ agent, done }) {
  const [before] = useState(agent);
  async function submit(fields) {
    const changed = ["budget", "user_budget"]
      .map((name) => [name, limitsOf((period) => fields[`${name}.${period}`])])
      .filter(
        ([name, limits]) => JSON.stringify(limits) !== JSON.stringify(limitsOf((period) => before?.[name]?.[period])),
      );
    if (!before && !changed.length) throw new Error("Give at least one limit.");
    if (changed.length)
      await saveForAgent(before ?? (await get("usage/budgets/agents", { agent: fields.agent }))[0], changed);
    done();
  }
  return html`<${Form} onSubmit=${submit} onCancel=${done}>
    ${!before && html`<${AgentField} />`}
    ${before?.declared_as && html`<${SavedInFile} what="This agent is" />`}
    <${Limits} name="budget" budget=${before?.budget} />
    <${Limits} name="user_budget" whose=" for each user" budget=${before?.user_budget} />
  <//>`;
}

function KeyBudget({ of: key, done }) {
  const submit = (fields) =>
    patch(path`keys/${key.id}`, { budget: limitsOf((period) => fields[`budget.${period}`]) }).then(done);
  return html`<${Form} onSubmit=${submit} onCancel=${done}><${Limits} name="budget" budget=${key.budget} /><//>`;
}

const closing = (close, reload) => () => {
  reload();
  close();
};

const editButton = (row, content) =>
  html`<div class="row end"><${DialogButton} look="quiet small" icon="edit" label="Edit the budget of ${row.name}" title="Budget of ${row.name}" content=${content} /></div>`;

function Keys() {
  const keys = useGet("usage/budgets/keys", {}, LIVE);
  if (keys.error?.status === 403) return null;
  const columns = {
    Key: (key) => html`<strong>${key.name}</strong><small class="clip">${key.project}</small>`,
    ...SPENDING,
    Actions: (key) => editButton(key, (close) => html`<${KeyBudget} of=${key} done=${closing(close, keys.reload)} />`),
  };
  return html`<h2>Keys</h2>
    <${Loaded} from=${keys} empty=${html`<${Empty} title="No named keys"><a href="#/keys">Make one</a> to limit what an app can spend.<//>`}>
      ${(rows) => html`<${Table} label="Budgets of keys" rows=${rows} columns=${columns} />`}
    <//>`;
}

export function Budgets() {
  const pages = usePages("usage/budgets/agents", {}, LIVE);
  const form = (agent) => (close) => html`<${AgentBudget} agent=${agent} done=${closing(close, pages.reload)} />`;
  const columns = {
    Agent: (agent) => html`<strong><${AgentLink} id=${agent.id} /></strong>`,
    ...SPENDING,
    Actions: (agent) => editButton(agent, form(agent)),
  };
  return html`<div class="row between">
      <p class="muted">Turns stop when a budget is spent. Days and months are in UTC.</p>
      <${DialogButton} icon="add" look="primary" title="Set a budget" content=${form()}>Set a budget<//>
    </div>
    <h2>Agents</h2>
    <${PagedTable} label="Budgets of agents" pages=${pages} columns=${columns} empty=${html`<${Empty} icon="usage" title="No agent has a budget" />`} />
    <${Keys} />`;
}
