import { path } from "../lib/api.js";
import { lazy } from "../lib/lazy.js";
import { useObserved } from "../lib/observable.js";
import { html, useEffect, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, CopyButton } from "../parts/button.js";
import { Icon } from "../parts/icon.js";
import { Avatar, When } from "../parts/labels.js";
import { Empty, Loading } from "../parts/states.js";
import { fork } from "./conversations.js";
import { entriesOf } from "./entries.js";
import { Entry } from "./entry.js";
import { Mark, withMarks } from "./marks.js";
import { useScrolling } from "./scrolling.js";
import { Queued, Sending, Sent } from "./unsent.js";

const Approval = lazy(() => import("./approval.js"), "Approval");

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

/** The messages to show, and those of the user's that must follow the reply that is being written. */
function shownOf(state) {
  const { window, live, running, details } = state;
  const stored = new Set(window.messages.flatMap(({ id, otid }) => [id, otid]));
  const fresh = (list) => (window.newer ? [] : list.filter(({ id, otid }) => !stored.has(id ?? otid)));
  // A history opens with the system prompt, which nobody said.
  const [first] = window.messages;
  const opening = Number(!window.older && first?.message_type === "system_message" && !first.run_id);
  const asking = ({ id, message_type: type }) =>
    !running && id === details.pending_approval?.id && type === "approval_request_message";
  const messages = withMarks(window.messages.slice(opening), state).filter((message) => !asking(message));
  // What was streamed before a stored message is stored too, unless it has been erased or was a try that failed.
  const writing = live.slice(live.findLastIndex(({ id }) => stored.has(id)) + 1);
  return { messages, live: fresh(writing), sent: fresh(state.sent), queued: fresh(state.queued), stored };
}

function rowsOf(session, agent, at, writable) {
  const { details, running } = session.value;
  const { messages, live, sent, queued, stored } = shownOf(session.value);
  const model = details.active_agent_id === agent.id ? (details.model ?? agent.model) : null;
  const opens = (message) => live[0]?.run_id === message.runId;
  const unstored = (message) => ({ id: message.otid, message_type: "mark", sent: message });
  const all = [
    ...messages,
    ...sent.filter(opens).map(unstored),
    ...live,
    ...sent.filter((each) => !opens(each)).map(unstored),
  ];
  let speaker = null;
  const rows = entriesOf(all).map((entry) => {
    const { key, message, kind } = entry;
    const before = speaker;
    speaker = SPOKEN.includes(kind) ? (!message.tool_returns && message.name) || before || agent.name : null;
    if (message.sent) return html`<${Sent} key=${key} message=${message.sent} />`;
    if (kind === "mark")
      return html`<${Mark} key=${key} session=${session} mark=${message} model=${model} writable=${writable} />`;
    return html`<div key=${key} class="entry ${kind} ${message.id === at ? "found" : ""}">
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
  if (session.value.window.newer) return rows;
  const request = !running && details.pending_approval;
  if (running)
    rows.push(html`<div key="working" class="working" role="status" aria-label="Working"><i /><i /><i /></div>`);
  if (request) rows.push(html`<${Approval} key=${request.id} session=${session} request=${request} />`);
  rows.push(...queued.map((message) => html`<${Queued} key=${message.id} message=${message} waiting=${request} />`));
  const { sending } = session.draft.value;
  const arrived = stored.has(sending?.otid) || queued.some(({ otid }) => otid === sending?.otid);
  if (sending && !arrived) rows.push(html`<${Sending} key="sending" draft=${session.draft} />`);
  return rows;
}

/** Scrolls to a message that was found, and to the first match in it. Returns what takes the highlights off. */
function reveal(box, found) {
  const entries = [...box.querySelectorAll(".found")];
  const ranges = entries.flatMap(
    (entry) => found.matchesIn?.(entry.querySelector(".bubble, .markdown") ?? entry) ?? [],
  );
  const target = ranges[0] ?? entries[0];
  if (!target) return;
  const { top, height } = target.getBoundingClientRect();
  box.scrollTop += top - box.getBoundingClientRect().top - Math.max(16, (box.clientHeight - height) / 2);
  CSS.highlights?.set("hit", new Highlight(...ranges));
  return () => CSS.highlights?.delete("hit");
}

export function Transcript({ session, agent, found, writable }) {
  const { window, running, error } = session.value;
  const { element, remember, pin, hold } = useScrolling(!window?.newer);
  const sending = useObserved(session.draft).sending?.otid;
  useLayoutEffect(() => void (sending && pin()), [sending]);
  useLayoutEffect(() => {
    if (!found) return;
    const clear = reveal(element.current, found);
    hold();
    return clear;
  }, [found]);
  const holding = (move) => () => {
    hold();
    return move();
  };
  const rows = window ? rowsOf(session, agent, found?.id, writable) : [];
  return html`<div class="transcript" ref=${element} onScroll=${remember} tabindex="0" role="log" aria-label="Messages" aria-busy=${running}>
    <div class="column">
      ${!window && !error && html`<${Loading} />`}
      ${window && !rows.length && html`<${Empty} icon="agents" title="Say hello to ${agent.name}">Tell it something about yourself, and watch its memory change.<//>`}
      ${window?.older && html`<${More} key="older" onClick=${holding(session.showOlder)}>Earlier messages<//>`}
      ${rows}
      ${window?.newer && html`<${More} key="newer" onClick=${holding(session.showNewer)}>Later messages<//>`}
    </div>
    ${
      window?.newer &&
      html`<div class="jump">
      <${Button} icon="down" onClick=${() => session.showLatest().then(pin)}>Jump to latest<//>
    </div>`
    }
  </div>`;
}
