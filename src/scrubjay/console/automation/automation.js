import { words } from "../lib/format.js";
import { useTitle } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Tabs } from "../parts/labels.js";
import { Channels } from "./channels.js";
import { Deliveries } from "./deliveries.js";
import { Schedules } from "./schedules.js";

const VIEWS = new Map(Object.entries({ schedules: Schedules, deliveries: Deliveries, channels: Channels }));

export function AutomationPage({ id }) {
  const shown = VIEWS.has(id) ? id : "schedules";
  useTitle(words(shown));
  return html`<div class="page">
    <h1>Automation</h1>
    <${Tabs} label="Automation" tabs=${[...VIEWS.keys()].map((name) => [`#/automation/${name}`, words(name), name === shown])} />
    <${VIEWS.get(shown)} />
  </div>`;
}
