import { words } from "../lib/format.js";
import { forGood } from "../lib/saved.js";
import { html, useState } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";

const NEXT = { auto: "light", light: "dark", dark: "auto" };
const root = document.documentElement.dataset;

root.theme = forGood.get("theme") ?? "auto";

export function ThemeButton() {
  const [theme, setTheme] = useState(root.theme);
  function change() {
    root.theme = NEXT[theme] ?? "auto";
    forGood.set("theme", root.theme);
    setTheme(root.theme);
  }
  return html`<button type="button" data-repeats onClick=${change}><${Icon} name="theme" /><span>${words(theme)} theme</span></button>`;
}
