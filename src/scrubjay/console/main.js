import { html, render } from "./lib/ui.js";
import { App } from "./shell/app.js";

render(html`<${App} />`, document.getElementById("app"));
