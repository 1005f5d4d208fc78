import { redeemCode } from "./lib/key.js";
import { go } from "./lib/route.js";
import { startStream } from "./lib/stream.js";
import { html, render } from "./lib/ui.js";
import { App } from "./shell/app.js";
import { guardClicks } from "./shell/clicks.js";

const code = location.hash.match(/^#code=(\w+)$/)?.[1];
if (code) {
  go("#/", { replace: true });
  await redeemCode(code);
}
guardClicks();
startStream();
render(html`<${App} />`, document.getElementById("app"));
