// Reads a history through a window of bounded size: { messages, older, newer }, the last two saying if there is more.
import { get, path } from "../lib/api.js";

const PAGE = 50;
const MOST = 200;

// One stored message can be several items with one id. Ids are the cursors, so a cut never falls among them.
function keepNewest(window) {
  const { messages } = window;
  if (messages.length <= MOST) return window;
  const first = messages.findIndex(({ id }) => id === messages.at(-MOST).id);
  return { ...window, messages: messages.slice(first), older: window.older || first > 0 };
}

function keepOldest(window) {
  const { messages } = window;
  if (messages.length <= MOST) return window;
  const end = messages.findLastIndex(({ id }) => id === messages[MOST - 1].id) + 1;
  return { ...window, messages: messages.slice(0, end), newer: window.newer || end < messages.length };
}

export class History {
  constructor(address) {
    const included = "include_handoff_messages=true&include_compaction_messages=true&include_image_data=false";
    this.address = `${address}&${included}&limit=${PAGE}`;
  }

  async #page(order, after = "") {
    const found = await get(`${this.address}&${new URLSearchParams({ order, after })}`);
    return [order === "desc" ? found.reverse() : found, found.length >= PAGE];
  }

  async latest() {
    const [messages, older] = await this.#page("desc");
    return { messages, older, newer: false };
  }

  async older(window) {
    const [found, older] = await this.#page("desc", window.messages[0].id);
    return keepOldest({ ...window, messages: [...found, ...window.messages], older });
  }

  async newer(window) {
    const [found, newer] = await this.#page("asc", window.messages.at(-1).id);
    return keepNewest({ ...window, messages: [...window.messages, ...found], newer });
  }

  async around(id) {
    const [[before, older], own, [after, newer]] = await Promise.all([
      this.#page("desc", id),
      get(path`messages/${id}`),
      this.#page("asc", id),
    ]);
    return { messages: [...before, ...own, ...after], older, newer };
  }

  /** The window's stretch of the history as it is now, or null if its first message has gone. */
  async reread(window) {
    if (!window || (!window.newer && window.messages.length <= PAGE)) return null; // the latest page covers it
    try {
      let fresh = await this.around(window.messages[0].id);
      const { date } = window.messages.at(-1);
      while (fresh.newer && fresh.messages.at(-1).date < date) fresh = await this.newer(fresh);
      return fresh;
    } catch (error) {
      if (error.status === 404) return null;
      throw error;
    }
  }

  /** The window, brought up to date with the latest page. One that shows the past stays where it is. */
  merged(window, latest) {
    if (window?.newer) return window;
    const overlap = window?.messages.findIndex(({ id }) => id === latest.messages[0]?.id) ?? -1;
    if (overlap < 0 || !latest.older) return latest;
    return keepNewest({ ...window, messages: [...window.messages.slice(0, overlap), ...latest.messages] });
  }
}
