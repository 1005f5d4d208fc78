// What the user has written in one conversation, from the first key until the server has it.
// It outlives its page and a reload. A message keeps its otid until it is changed, so sending it again is safe.
import { request } from "../lib/api.js";
import { Observable } from "../lib/observable.js";
import { forTab } from "../lib/saved.js";
import { toast } from "../parts/toasts.js";
import { filePart } from "./attachments.js";
import { dropFile, fileOf, keepFile } from "./draft-files.js";
import { deliver } from "./transport.js";

// crypto.randomUUID is missing on plain HTTP.
const newOtid = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const contentKey = ({ text, files }) => JSON.stringify([text, files.map(({ id }) => id)]);

async function contentOf({ text, files }) {
  if (!files.length) return text;
  const parts = await Promise.all(files.map((file) => fileOf(file).then(filePart)));
  return text.trim() ? [{ type: "text", text }, ...parts] : parts;
}

const drafts = new Map();

/** `sending` is on its way, `returned` has come back into the box, and `accepted` is the last that the server took. */
export class Draft extends Observable {
  #address;
  #control;
  shown = false;

  /** `address(ending)` gives the conversation's routes. */
  static of(address) {
    if (!drafts.has(address())) drafts.set(address(), new Draft(address));
    return drafts.get(address());
  }

  constructor(address) {
    super({ text: "", files: [], ...JSON.parse(forTab.get(`message.${address()}`)) });
    this.#address = address;
    if (this.value.sending) this.#send(this.value.sending, { resumed: true });
  }

  #update(changes) {
    const value = { ...this.value, ...changes };
    const { text, files, sending, returned } = value;
    const kept = (text || files.length || sending) && JSON.stringify({ text, files, sending, returned });
    if (!("progress" in changes)) forTab.set(`message.${this.#address()}`, kept);
    this.set(value);
  }

  write = (text) => this.#update({ text });
  attach = (files) => this.#update({ files: [...this.value.files, ...files.map(keepFile)] });
  cancel = () => this.#control.abort();

  remove(file) {
    dropFile(file);
    this.#update({ files: this.value.files.filter(({ id }) => id !== file.id), error: null });
  }

  send() {
    const { text, files, returned } = this.value;
    const otid = returned && contentKey(returned) === contentKey(this.value) ? returned.otid : newOtid();
    const sending = { text, files, otid };
    this.#update({ text: "", files: [], sending, returned: null, error: null });
    this.#send(sending);
  }

  async #hasArrived(otid) {
    const asking = request("POST", this.#address("/stream"), { body: { otid } });
    return asking.then((response) => response.body.cancel().then(() => true)).catch(() => false);
  }

  async #send(sending, { resumed = false } = {}) {
    this.#control = new AbortController();
    const { signal } = this.#control;
    const { otid, files } = sending;
    const options = { signal, onProgress: (progress) => this.#update({ progress }) };
    try {
      const arrived = resumed && (await this.#hasArrived(otid));
      const message = !arrived && { role: "user", content: await contentOf(sending), otid };
      const runId = message && (await deliver(this.#address("/messages"), message, options));
      files.forEach(dropFile);
      this.#update({ sending: null, accepted: { ...sending, runId } });
    } catch (error) {
      const text = [sending.text, this.value.text].filter(Boolean).join("\n");
      const back = { text, files: [...files, ...this.value.files], sending: null, returned: sending };
      this.#update({ ...back, error: signal.aborted ? null : error });
      if (!this.shown) toast(`Your message wasn't sent, and is back in its box. ${error.message}`, true);
    }
    this.#update({ progress: 0 });
  }

  /** A message that seemed lost may have arrived, with only the answer lost. It then leaves the box. */
  settle(messages) {
    const { returned, text, files } = this.value;
    if (!returned || !messages.some(({ otid }) => otid === returned.otid)) return;
    returned.files.forEach(dropFile);
    this.#update({
      text: text.startsWith(returned.text) ? text.slice(returned.text.length).trimStart() : text,
      files: files.filter(({ id }) => !returned.files.some((sent) => sent.id === id)),
      returned: null,
      error: null,
    });
  }
}
