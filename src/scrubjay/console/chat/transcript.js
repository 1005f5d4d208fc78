import { path } from "../lib/api.js";
import { html, useEffect, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { Icon } from "../parts/icon.js";
import { Avatar, When } from "../parts/labels.js";
import { Empty, Loading } from "../parts/states.js";
import { fork } from "./conversations.js";
import { entriesOf } from "./entries.js";
import { Entry } from "./entry.js";
import { useScrolling } from "./scrolling.js";

const SPOKEN = ["reply", "call", "reasoning"];

function Actions({ session, entry: { message, text } }) {
  return html`<div class="row tight reply-actions">
    <${CopyButton} text=${text} />
    <${Button} icon="fork" look="quiet small" label="Fork from here" onClick=${() => fork(session, message.id)} />
    ${
      message.run_id &&
      html`<a class="button quiet small square" href=${path`#/runs/${message.run_id}`} title="Show the run" aria-label="Show the run">
      <${Icon} name="runs" />
    </a>`
    }
  </div>`;
}

/** A button at an end of the window, which presses itself when it is scrolled into view. */
function More({ onClick, children }) {
  const holder = useRef();
  useEffect(() => {
    const observer = new IntersectionObserver(([seen]) => seen.isIntersecting && seen.target.firstChild.click());
    observer.observe(holder.current);
    return () => observer.disconnect();
  }, []);
  return html`<div class="row center" ref=${holder}><${Button} look="small" onClick=${onClick}>${children}<//></div>`;
}

function rowsOf(session, agent, at) {
  const { window, live, running, details } = session.value;
  const stored = new Set(window.messages.flatMap(({ id, otid }) => [id, otid]));
  const coming = window.newer ? [] : live.filter(({ id }) => !stored.has(id));
  // A history opens with the system prompt, which nobody said.
  const [first] = window.messages;
  const opening = Number(!window.older && first?.message_type === "system_message" && !first.run_id);
  let speaker = null;
  const asking = ({ id, message_type: type }) =>
    !running && id === details?.pending_approval?.id && type === "approval_request_message";
  const messages = [...window.messages.slice(opening), ...coming].filter((message) => !asking(message));
  return entriesOf(messages).map((entry) => {
    const { message, kind } = entry;
    const before = speaker;
    speaker = SPOKEN.includes(kind) ? (!message.tool_returns && message.name) || before || agent.name : null;
    return html`<div key=${entry.key} class="entry ${kind} ${message.id === at ? "found" : ""}">
      ${
        speaker &&
        speaker !== before &&
        html`<div class="speaker">
        <${Avatar} name=${speaker} /><strong class="clip">${speaker}</strong><small><${When} date=${message.date} /></small>
      </div>`
      }
      <${Entry} entry=${entry} />
      ${kind === "reply" && stored.has(message.id) && html`<${Actions} session=${session} entry=${entry} />`}
    </div>`;
  });
}

export function Transcript({ session, agent, at, children }) {
  const { window, live, running, error } = session.value;
  const { element, remember, pin, hold } = useScrolling(!window?.newer);
  const sent = live.find((message) => message.role)?.id;
  const found = window?.messages.some(({ id }) => id === at) && at;
  useLayoutEffect(() => void (sent && pin()), [sent]);
  useLayoutEffect(() => {
    if (!found) return;
    element.current.querySelector(".found")?.scrollIntoView({ block: "center" });
    hold();
  }, [found]);
  const holding = (move) => () => {
    hold();
    return move();
  };
  const rows = window ? rowsOf(session, agent, at) : [];
  return html`<div class="transcript" ref=${element} onScroll=${remember} tabindex="0" role="log" aria-label="Messages" aria-busy=${running}>
    <div class="column">
      ${!window && !error && html`<${Loading} />`}
      ${window && !rows.length && html`<${Empty} icon="agents" title="Say hello to ${agent.name}">Tell it something about yourself, and watch its memory change.<//>`}
      ${window?.older && html`<${More} key="older" onClick=${holding(session.showOlder)}>Earlier messages<//>`}
      ${rows}
      ${window?.newer ? html`<${More} key="newer" onClick=${holding(session.showNewer)}>Later messages<//>` : children}
    </div>
    ${
      window?.newer &&
      html`<div class="jump">
      <${Button} icon="down" onClick=${() => session.showLatest().then(pin)}>Jump to latest<//>
    </div>`
    }
  </div>`;
}
