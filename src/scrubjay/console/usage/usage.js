import { lazy } from "../lib/lazy.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Tabs } from "../parts/labels.js";

const Costs = lazy(() => import("./costs.js"), "Costs");
const Budgets = lazy(() => import("./budgets.js"), "Budgets");

export function UsagePage({ id }) {
  const budgets = id === "budgets";
  useTitle(budgets ? "Budgets" : "Usage");
  const tabs = [
    ["#/usage", "Costs", !budgets],
    ["#/usage/budgets", "Budgets", budgets],
  ];
  return html`<div class="page"><h1>Usage</h1><${Tabs} label="Usage" tabs=${tabs} /><${budgets ? Budgets : Costs} /></div>`;
}
