// Hands a message to the server. Unlike fetch, XMLHttpRequest tells how much of it has gone.
import { failure } from "../lib/api.js";
import { access } from "../lib/key.js";
import { whileWriting } from "../lib/unsaved.js";

const OPTIONS = {
  background: true,
  stream_tokens: true,
  include_handoff_messages: true,
  include_compaction_messages: true,
};

/** Resolves to the id of the message's run, once the server has it. The run goes on without this connection. */
export function deliver(address, message, { signal, onProgress } = {}) {
  const accepted = new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const sending = new XMLHttpRequest();
    sending.open("POST", `v1/${address}`);
    sending.setRequestHeader("content-type", "application/json");
    if (access.value.key) sending.setRequestHeader("authorization", `Bearer ${access.value.key}`);
    signal?.addEventListener("abort", () => sending.abort());
    sending.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    sending.onprogress = () => {
      const first = sending.status === 200 && /^data: (.*)\n/m.exec(sending.responseText);
      if (!first) return;
      resolve(JSON.parse(first[1]).run_id);
      sending.abort();
    };
    sending.onloadend = () => {
      const { status, responseText } = sending;
      // 410 says that this otid was answered so long ago that its stream has gone.
      if (status === 200 || status === 410) resolve(null);
      else reject(failure(status, responseText));
    };
    sending.send(JSON.stringify({ messages: [message], steer: Boolean(message.role), ...OPTIONS }));
  });
  return whileWriting(accepted);
}
