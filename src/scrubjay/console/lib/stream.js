// The server's stream of changes. A browser allows a host only six connections, so all tabs share one stream:
// the tab that came into view last holds it, and passes on what it hears. With no tab in view there is none.
import { readEvents, request } from "./api.js";
import { access } from "./key.js";
import { Observable } from "./observable.js";

const SILENCE = 40_000; // the server says something every 15 seconds
const LONGEST_WAIT = 5000;

/** The latest changes, set anew for each event. */
export const heard = new Observable([]);

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let tabs; // those that have the same key
let holding; // aborts this tab's stream
let claim = 0;
let watchdog;

function hear(changes) {
  clearTimeout(watchdog);
  watchdog = setTimeout(takeOver, SILENCE);
  if (changes.length) heard.set(changes);
}

async function listen(signal) {
  let wait = 250;
  const take = (events) => {
    const changes = events.flatMap((event) => event.changes);
    wait = 250;
    tabs?.postMessage({ changes });
    hear(changes);
  };
  while (!signal.aborted) {
    try {
      await readEvents(await request("GET", "changes", { signal, accept: "text/event-stream" }), take);
    } catch {
      // Each page shows the failures of its own reads. A new stream begins by saying that anything may have changed.
    }
    await pause(wait);
    wait = Math.min(2 * wait, LONGEST_WAIT);
  }
}

function drop() {
  holding?.abort();
  holding = null;
}

function takeOver() {
  if (!tabs || document.hidden) return;
  drop();
  holding = new AbortController();
  claim = Date.now() + Math.random();
  tabs.postMessage({ claim });
  hear([]);
  listen(holding.signal);
}

function handOver() {
  if (holding) tabs.postMessage({ vacant: true });
  drop();
}

function join() {
  handOver();
  tabs?.close();
  const { key, needed } = access.value;
  tabs = needed ? null : new BroadcastChannel(`scrubjay ${location.pathname} ${key}`);
  tabs?.addEventListener("message", ({ data }) => {
    if (data.changes) hear(data.changes);
    else if (data.vacant) takeOver();
    else if (data.claim > claim) drop();
  });
  takeOver();
}

export function startStream() {
  access.subscribe(join);
  document.addEventListener("visibilitychange", () => (document.hidden ? handOver() : takeOver()));
  addEventListener("pagehide", handOver);
  addEventListener("online", takeOver);
  join();
}
