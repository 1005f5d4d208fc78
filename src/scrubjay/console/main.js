import { redeemCode } from "./lib/key.js";
import { html, render } from "./lib/ui.js";
import { App } from "./shell/app.js";

await redeemCode();
render(html`<${App} />`, document.getElementById("app"));
