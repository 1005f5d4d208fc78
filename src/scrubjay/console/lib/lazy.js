// Scripts and styles that are fetched when they are first shown.
import { Loading, Problem } from "../parts/states.js";
import { html, useEffect, useState } from "./ui.js";

const NOT_LOADED = { message: "This part of the console didn't load. Check the connection." };

const sheets = new Map(); // by name: the promise of its load, or null if that is yet to be tried

/** For the top of a module that uses styles/NAME.css. Nothing lazy is drawn until its styles have come. */
export function needStyles(name) {
  if (!sheets.has(name)) sheets.set(name, null);
}

function addSheet(name) {
  const href = new URL(`../styles/${name}.css`, import.meta.url);
  const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
  return new Promise((resolve, reject) => {
    link.onload = resolve;
    link.onerror = () => {
      link.remove();
      sheets.set(name, null);
      reject(new Error(`${href} didn't load.`));
    };
    document.head.append(link);
  });
}

async function withStyles(load) {
  const module = await load();
  for (const [name, loading] of sheets) sheets.set(name, loading ?? addSheet(name));
  await Promise.all(sheets.values());
  return module;
}

/** A component that stands for the export `name` of the module that `load` imports. */
export function lazy(load, name) {
  let Component;
  return function Lazy(props) {
    const [outcome, setOutcome] = useState(null);
    useEffect(() => {
      if (Component) return setOutcome("loaded");
      const take = (module) => {
        Component = module[name];
        setOutcome("loaded");
      };
      withStyles(load).then(take, (error) => {
        console.warn(error);
        setOutcome("failed");
      });
    }, []);
    if (Component) return html`<${Component} ...${props} />`;
    // A browser remembers a failed import for as long as the page lives, so only a reload tries it again.
    const failure = html`<${Problem} error=${NOT_LOADED} retry=${() => location.reload()} />`;
    return html`<div class="awaited">${outcome === "failed" ? failure : html`<${Loading} />`}</div>`;
  };
}
