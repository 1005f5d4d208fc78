// One open conversation: a window onto its history, and the run that is being streamed.
import { get, path, post, readEvents, request, withQuery } from "../lib/api.js";
import { follow } from "../lib/changes.js";
import { Observable } from "../lib/observable.js";
import { withEvents } from "./entries.js";
import { History } from "./history.js";

const UNFINISHED = ["created", "running"];
const RECENT_RUNS = 10;

/** Of runs listed newest first: the one under way, else the next to start, else the last that was a turn. */
function currentRun(runs) {
  const underWay = runs.find((run) => run.status === "running") ?? runs.findLast((run) => run.status === "created");
  return underWay ?? runs.find((run) => !run.steered_run_id);
}

export class Session extends Observable {
  #control = new AbortController();
  #reads = 0;
  #outdated = false; // something has changed that no run accounts for
  #rewritten = false; // messages may have been changed or removed
  #seen; // the newest run, as it stood when the history was last read

  constructor(agentId, conversationId) {
    // `live` is what the stream has told and the history doesn't hold yet. `revision` counts what may change memory.
    super({ window: null, live: [], running: false, details: null, run: null, error: null, revision: 0 });
    Object.assign(this, { agentId, conversationId });
    this.history = new History(this.address("/messages"));
  }

  address(ending = "") {
    return withQuery(path`conversations/${this.conversationId}` + ending, { agent_id: this.agentId });
  }

  #update(changes) {
    this.set({ ...this.value, ...changes });
  }

  /** Keeps up with the conversation, whoever writes to it, until the function that it returns is called. */
  watch() {
    const concerns = (change) => change.kind !== "runs" && (change.agent_id ?? this.agentId) === this.agentId;
    const catchUp = async (changes) => {
      this.#outdated ||= changes.some(concerns);
      this.#rewritten ||= changes.some(({ kind, action }) => kind === "messages" && action !== "created");
      await this.sync();
      return !this.value.error;
    };
    follow(catchUp, { on: ["runs", "messages", "conversations"] }, this.#control.signal);
    return () => this.#control.abort();
  }

  /** Reads what has changed, and joins a run that is under way. That also mends a broken stream. */
  async sync({ force = false } = {}) {
    if (this.#control.signal.aborted || (this.value.running && !force)) return;
    const read = ++this.#reads;
    try {
      const query = { agent_id: this.agentId, conversation_id: this.conversationId, limit: RECENT_RUNS };
      const run = currentRun(await get("runs/", query));
      const unfinished = UNFINISHED.includes(run?.status);
      const state = `${run?.id} ${run?.status}`;
      const outdated = this.#outdated || this.#rewritten || this.value.error;
      if (state === this.#seen && !force && !unfinished && !outdated) return;
      const [details, latest] = await Promise.all([get(this.address()), this.history.latest()]);
      const shown = this.#rewritten ? await this.history.reread(this.value.window) : this.value.window;
      if (read !== this.#reads) return;
      this.#seen = state;
      this.#outdated = this.#rewritten = false;
      const running = unfinished && !details.pending_approval; // a queued run waits behind the question
      const window = this.history.merged(shown, latest);
      this.#update({ window, details, run, running, live: [], error: null, revision: this.value.revision + 1 });
      if (running) this.#rejoin(run);
    } catch (error) {
      if (read === this.#reads) this.#update({ error, running: false });
    }
  }

  async #rejoin(run) {
    const options = { body: {}, signal: this.#control.signal };
    await request("POST", path`runs/${run.id}/stream`, options).then(
      (response) => this.#follow(response),
      (error) => this.#update({ error, running: false }),
    );
  }

  async #follow(response) {
    let ended = false;
    const take = (events) => {
      const has = (type) => events.some((event) => event.message_type === type);
      ended ||= has("stop_reason");
      const revision = this.value.revision + Number(has("tool_return_message"));
      this.#update({ live: withEvents(this.value.live, events), revision });
    };
    await readEvents(response, take).catch(() => {});
    if (ended) return this.sync({ force: true });
    this.#update({ running: false, error: new Error("The connection was lost. Reconnecting…") });
    setTimeout(() => this.sync(), 1000);
  }

  /** Resolves once the server has the message. Its `otid` makes it safe to send again after a failure. */
  async send(message) {
    const body = {
      messages: [message],
      background: true,
      steer: Boolean(message.role),
      stream_tokens: true,
      include_handoff_messages: true,
      include_compaction_messages: true,
    };
    if (this.value.window?.newer) await this.showLatest();
    const echo = message.role ? [{ ...message, id: message.otid, message_type: "user_message" }] : [];
    if (message.role && this.value.running) return this.#steer(body, echo);
    this.#reads++;
    this.#update({ running: true, live: echo });
    try {
      this.#follow(await request("POST", this.address("/messages"), { body, signal: this.#control.signal }));
    } catch (error) {
      this.#update({ running: false, live: [] });
      throw error;
    }
  }

  /** The turn that is being followed answers it. If that ends first, `sync` finds the message's own run. */
  async #steer(body, echo) {
    const response = await request("POST", this.address("/messages"), { body, signal: this.#control.signal });
    await response.body.cancel();
    if (this.value.running) this.#update({ live: [...this.value.live, ...echo] });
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
    if (this.value.window === from) this.#update({ window });
  }

  showOlder = () => this.#slide("older");
  showNewer = () => this.#slide("newer");
  showLatest = async () => this.#update({ window: await this.history.latest() });
  showAround = async (id) => this.#update({ window: await this.history.around(id) });
}
