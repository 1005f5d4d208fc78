// Doing something again whenever the server says that what it depends on has changed.
import { heard, pause } from "./stream.js";

const RETRY = 3000;
const MOST_KEPT = 200;

/**
 * Runs `work(changes)` now, and after changes of the kinds in `on`, until the signal aborts. It never runs twice at
 * once, and rests `gap` ms between runs. Changes that are another `agent`'s are skipped. If `work` gives false, it is
 * tried again soon. A tab that is out of view catches up when it is back.
 */
export function follow(work, { on = [], agent, gap = 0 }, signal) {
  let waiting = [];
  let due = true;
  let running = false;
  let retry;

  async function run() {
    if (running || signal.aborted) return;
    [running, due] = [true, false];
    clearTimeout(retry);
    const changes = waiting.splice(0);
    const started = performance.now();
    if ((await work(changes)) === false) retry = setTimeout(() => note(changes), RETRY);
    // A slow read rests for longer, so that a busy server isn't kept busier.
    await pause(Math.max(gap, Math.min(performance.now() - started, RETRY)));
    running = false;
    if (due) note([]);
  }

  function note(changes) {
    due = true;
    waiting.push(...changes);
    if (waiting.length > MOST_KEPT) waiting = on.map((kind) => ({ kind }));
    if (!document.hidden) run();
  }

  const stop = heard.subscribe((changes) => {
    const own = changes.filter((each) => on.includes(each.kind) && (!agent || (each.agent_id ?? agent) === agent));
    if (own.length) note(own);
  });
  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", () => due && note([]), { signal });
  run();
}
