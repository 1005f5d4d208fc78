// The only place where text becomes markup. Raw HTML is shown as text, and an image as a link to it.
import { needStyles } from "../lib/lazy.js";
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import "../vendor/dompurify/purify.min.js";
import { Marked } from "../vendor/marked/marked.esm.js";

const { DOMPurify } = globalThis;

needStyles("markdown");

// Some texts take a parser quadratic time, so a very long one is shown plain.
const LONGEST = 50_000;
const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "title", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(?:https?|mailto):/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

const escaped = (text) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const parser = new Marked({
  breaks: true,
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    image: ({ href, text }) => `<a href="${escaped(href)}">Image: ${escaped(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

function nodesOf(text) {
  let markup;
  try {
    markup = text.length > LONGEST ? null : parser.parse(text);
  } catch {
    // It is nested too deeply.
  }
  const nodes = DOMPurify.sanitize(markup ?? `<pre>${escaped(text)}</pre>`, ALLOWED);
  for (const link of nodes.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const scrolling of nodes.querySelectorAll("pre, table")) scrolling.tabIndex = 0;
  return nodes;
}

export function Markdown({ text }) {
  const holder = useRef();
  useLayoutEffect(() => holder.current.replaceChildren(nodesOf(text)), [text]);
  return html`<div class="markdown" dir="auto" ref=${holder} />`;
}
