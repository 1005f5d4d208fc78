// The server's public HTTP API. Addresses are relative, so a proxy may serve it all under a prefix.
import { createParser } from "../vendor/eventsource-parser/index.js";
import { access, askForKey } from "./key.js";
import { whileWriting } from "./unsaved.js";

const UNREACHABLE = "The server doesn't answer. Check that it is running.";

/** A template tag: path`agents/${id}` keeps each value within its segment. */
export const path = (words, ...values) => String.raw(words, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return pairs.length ? `${address}?${new URLSearchParams(pairs)}` : address;
}

export function failure(status, text) {
  let message = status ? `The server answered with status ${status}.` : UNREACHABLE;
  try {
    const body = JSON.parse(text);
    message = body.detail?.message ?? body.detail ?? body.error?.message ?? message;
  } catch {
    // A proxy's error page has nothing to add to its status.
  }
  return Object.assign(new Error(message), { status });
}

export async function request(method, address, { body, signal, accept = "*/*", key = access.value.key } = {}) {
  const headers = { accept, "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const sending = fetch(`v1/${address}`, { method, headers, body: JSON.stringify(body), signal });
  const response = await (method === "GET" ? sending : whileWriting(sending)).catch(() => {
    throw failure(0);
  });
  if (response.ok) return response;
  // A model's provider can cause a 401 too, but without this header.
  if (response.headers.has("www-authenticate") && key === access.value.key) askForKey();
  throw failure(response.status, await response.text());
}

async function json(method, address, options) {
  const response = await request(method, address, options);
  return response.status === 204 ? null : response.json();
}

export const get = (address, query, signal) => json("GET", withQuery(address, query), { signal });
export const post = (address, body = {}) => json("POST", address, { body });
export const patch = (address, body = {}) => json("PATCH", address, { body });
export const remove = (address) => json("DELETE", address);

/** Calls `onEvents` with each batch of a response's server-sent events, until the stream ends. */
export async function readEvents(response, onEvents) {
  const batch = [];
  const parser = createParser({ onEvent: ({ data }) => data === "[DONE]" || batch.push(JSON.parse(data)) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    parser.feed(chunk.value);
    if (batch.length) onEvents(batch.splice(0));
  }
}

/** Sends a file and other `fields` as a form. Unlike fetch, XMLHttpRequest tells how much of it has gone. */
export function upload(address, file, onProgress, fields = {}) {
  const sent = new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    const form = new FormData();
    for (const pair of Object.entries({ ...fields, ...(file && { file }) })) form.append(...pair);
    sending.open("POST", `v1/${address}`);
    if (access.value.key) sending.setRequestHeader("authorization", `Bearer ${access.value.key}`);
    sending.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    sending.onloadend = () => {
      const { status, responseText } = sending;
      if (status >= 200 && status < 300) resolve(JSON.parse(responseText));
      else reject(failure(status, responseText));
    };
    sending.send(form);
  });
  return whileWriting(sent);
}
