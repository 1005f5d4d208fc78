// One open conversation: a window onto its history, its runs, and the one that is being streamed.
import { get, path, post, readEvents, request, withQuery } from "../lib/api.js";
import { follow } from "../lib/changes.js";
import { Observable } from "../lib/observable.js";
import { pause } from "../lib/stream.js";
import { Draft } from "./draft.js";
import { withEvents } from "./entries.js";
import { History } from "./history.js";
import { deliver } from "./transport.js";

const UNFINISHED = ["created", "running"];
const RECENT_RUNS = 20;
const CUT_SHORT = [{ statuses: "failed" }, { statuses: "cancelled" }, { stop_reason: "max_steps" }];
const REJOIN_MS = 1000;

/** Of runs listed newest first: the one under way, else the next to start, else the last that was a turn. */
function currentRun(runs) {
  const underWay = runs.find((run) => run.status === "running") ?? runs.findLast((run) => run.status === "created");
  return underWay ?? runs.find((run) => !run.steered_run_id);
}

export class Session extends Observable {
  #control = new AbortController();
  #stream; // { runId, control } of the run that is being followed
  #reading = Promise.resolve();
  #nextRead;
  #accepted = 0; // counts what this page has started, which a read that began earlier can't know of
  #outdated = true; // something has changed that no run accounts for
  #rewritten = true; // messages may have been changed or removed
  #seen; // the recent runs, as they stood when the history was last read

  /** With `user`, the page speaks as that user. */
  constructor(agentId, conversationId, user) {
    // What the history doesn't hold yet: `live` has been streamed, `queued` waits in a run, `sent` was just accepted.
    // `runs` holds by id those that are recent or were cut short. `revision` counts what may change memory.
    super({ window: null, live: [], queued: [], sent: [], runs: new Map(), running: false, revision: 0 });
    Object.assign(this, { agentId, conversationId, user });
    this.history = new History(this.address("/messages"));
    this.draft = Draft.of(this.address);
  }

  address = (ending = "") =>
    withQuery(path`conversations/${this.conversationId}` + ending, { agent_id: this.agentId, user_id: this.user });

  #update(changes) {
    this.set({ ...this.value, ...changes });
  }

  /** Keeps up with the conversation, whoever writes to it, until the function that it returns is called. */
  watch() {
    const catchUp = async (changes) => {
      const id = this.value.details?.id;
      const own = changes.filter((each) => each.kind !== "runs" && (!id || (each.conversation_id ?? id) === id));
      this.#outdated ||= own.length > 0;
      this.#rewritten ||= own.some(({ kind, action }) => kind === "messages" && action !== "created");
      await this.sync();
      return !this.value.error || this.value.gone;
    };
    follow(catchUp, { on: ["runs", "messages", "conversations"] }, this.#control.signal);
    let last = this.draft.value.accepted;
    const unsubscribe = this.draft.subscribe(({ accepted }) => {
      if (accepted === last) return;
      last = accepted;
      this.#started(accepted.runId, [accepted]);
    });
    return () => {
      unsubscribe();
      this.#control.abort();
      this.#stream?.control.abort();
    };
  }

  /** Reads what has changed, and joins a run that is under way. Reads take turns, so none undoes a later one. */
  sync() {
    this.#nextRead ??= this.#reading.then(() => {
      this.#nextRead = null;
      this.#reading = this.#read();
      return this.#reading;
    });
    return this.#nextRead;
  }

  #runs(filter) {
    return get("runs/", {
      agent_id: this.agentId,
      conversation_id: this.conversationId,
      user_id: this.user,
      ...filter,
    });
  }

  async #read() {
    if (this.#control.signal.aborted) return;
    const [accepted, outdated, rewritten] = [this.#accepted, this.#outdated, this.#rewritten];
    this.#outdated = this.#rewritten = false;
    try {
      const recent = await this.#runs({ limit: RECENT_RUNS });
      const seen = JSON.stringify(recent.map((run) => [run.id, run.status, run.completed_at, run.step_count]));
      if (seen === this.#seen && !outdated && !rewritten) return;
      const [details, latest, ...earlier] = await Promise.all([
        get(this.address()),
        this.history.latest(),
        ...(rewritten && recent.length === RECENT_RUNS ? CUT_SHORT.map((filter) => this.#runs(filter)) : []),
      ]);
      const reread = rewritten && (await this.history.reread(this.value.window));
      if (accepted !== this.#accepted) {
        this.#rewritten ||= rewritten; // for the read that follows
        return;
      }
      this.#seen = seen;
      const known = [...(rewritten ? earlier.flat() : this.value.runs.values()), ...recent];
      const window = this.history.merged(rewritten ? reread : this.value.window, latest);
      this.#show({ window, details, runs: new Map(known.map((run) => [run.id, run])) }, recent);
    } catch (error) {
      this.#outdated = true;
      this.#rewritten ||= rewritten;
      const gone = error.status === 404;
      this.#update({ error, gone, ...(gone && { window: null, details: null, running: false }) });
    }
  }

  #show(read, recent) {
    const run = currentRun(recent);
    const running = UNFINISHED.includes(run?.status) && !read.details.pending_approval; // a queued run waits behind it
    const queued = recent.toReversed().flatMap((each) => each.queued_messages);
    const revision = this.value.revision + 1;
    this.#follow(running ? run.id : null);
    const live = this.#stream?.events ?? [];
    this.#update({ ...read, run, running, queued, live, sent: [], error: null, gone: false, revision });
    this.draft.settle([...read.window.messages, ...queued]);
  }

  /** Streams this run, in place of any other. */
  async #follow(runId) {
    if (this.#stream?.runId === runId) return;
    this.#stream?.control.abort();
    this.#stream = runId && { runId, control: new AbortController(), events: [] };
    const stream = this.#stream;
    if (!stream) return;
    let ended = false;
    const take = (events) => {
      ended ||= events.some((event) => event.message_type === "stop_reason");
      stream.events = withEvents(stream.events, events);
      if (stream === this.#stream) this.#update({ live: stream.events });
    };
    const asking = request("POST", path`runs/${runId}/stream`, { body: {}, signal: stream.control.signal });
    await asking.then((response) => readEvents(response, take)).catch(() => {});
    if (!ended) await pause(REJOIN_MS);
    if (stream !== this.#stream) return;
    this.#stream = null; // its text stays on show until the history has been read
    this.#outdated = true;
    await this.sync();
  }

  /** The server has taken something from this page. A message that steers is answered by the run under way. */
  #started(runId, sent = []) {
    this.#accepted++;
    this.#outdated = true;
    const starts = runId && !this.value.running;
    if (starts) this.#follow(runId);
    this.#update({ sent: [...this.value.sent, ...sent], ...(starts && { running: true, live: [] }) });
    this.sync();
  }

  /** Answers the calls that wait for approval. */
  async send(answer) {
    this.#started(await deliver(this.address("/messages"), answer));
  }

  async retry(run) {
    await post(path`runs/${run.id}/retry`);
    this.#rewritten = true;
    this.#started(run.id);
  }

  async cancel() {
    await post(this.address("/cancel")).catch((error) => {
      if (error.status !== 409) throw error; // it has just ended by itself
    });
    await this.sync();
  }

  async reloadDetails() {
    this.#update({ details: await get(this.address()) });
  }

  /** Moves the window, unless something else has moved it meanwhile. */
  async #slide(direction) {
    const from = this.value.window;
    const window = await this.history[direction](from);
    const edge = ({ messages }) => messages.at(direction === "older" ? 0 : -1)?.id;
    if (this.value.window && edge(this.value.window) === edge(from)) this.#moved(window, from);
  }

  /** A read that ended meanwhile may have known more than this window does. */
  #moved(window, from) {
    const missed = this.value.window !== from;
    this.#update({ window });
    if (!missed) return;
    this.#rewritten = true;
    this.sync();
  }

  async #jump(reading) {
    const from = this.value.window;
    this.#moved(await reading, from);
  }

  showOlder = () => this.#slide("older");
  showNewer = () => this.#slide("newer");
  showLatest = () => this.#jump(this.history.latest());

  async showAround(id) {
    if (!this.value.window.messages.some((message) => message.id === id)) await this.#jump(this.history.around(id));
  }
}
