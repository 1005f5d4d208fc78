// Turns the API's messages and stream events into what a transcript shows.
import { textOf } from "../lib/format.js";

const TEXT_FIELDS = { assistant_message: "content", reasoning_message: "reasoning" };

/** The message with a streamed piece added, or null if the event is not a piece of it. */
function extended(message, event) {
  if (message?.id !== event.id || message.message_type !== event.message_type) return null;
  const field = TEXT_FIELDS[event.message_type];
  if (field) return { ...message, [field]: message[field] + event[field] };
  if (event.message_type !== "tool_call_message" || Array.isArray(event.tool_calls)) return null;
  const calls = [message.tool_calls].flat();
  const piece = event.tool_calls;
  const call = calls.findLast((each) => !piece.tool_call_id || each.tool_call_id === piece.tool_call_id);
  const longer = call && {
    ...call,
    name: call.name ?? piece.name,
    arguments: (call.arguments ?? "") + (piece.arguments ?? ""),
  };
  return { ...message, tool_calls: call ? calls.with(calls.indexOf(call), longer) : [...calls, piece] };
}

export function withEvents(live, events) {
  const messages = [...live];
  for (const event of events.filter(({ id, message_type }) => id && message_type !== "ping")) {
    const last = messages.length - 1;
    const longer = extended(messages[last], event);
    if (longer) messages[last] = longer;
    else messages.push(event);
  }
  return messages;
}

const SUMMARISED = "Earlier messages were summarised";

/** Letta's clients and stores give summaries and events as JSON in a user's message. */
function asideIn(content) {
  if (typeof content !== "string" || !/^\{\s*"type":\s*"(system_alert|login|heartbeat)"/.test(content)) return null;
  try {
    const { type, message, reason } = JSON.parse(content);
    const title = { system_alert: SUMMARISED, login: "Login event", heartbeat: "Heartbeat" }[type];
    return { kind: "aside", title, text: String(message ?? reason ?? content) };
  } catch {
    return null;
  }
}

function contentOf(message) {
  switch (message.message_type) {
    case "user_message": {
      const { content } = message;
      const words = Array.isArray(content) ? content.filter((part) => !part.file) : content;
      return asideIn(content) ?? { kind: "user", text: textOf(words), parts: [content].flat() };
    }
    case "assistant_message":
      return { kind: "reply", text: textOf(message.content) };
    case "reasoning_message":
      return { kind: "reasoning", text: message.reasoning };
    case "system_message":
      return { kind: "aside", title: "System message", text: textOf(message.content) };
    case "summary_message":
      return { kind: "aside", title: SUMMARISED, text: message.summary };
    case "event_message":
      return message.event_type === "handoff" ? { kind: "handoff", ...message.event_data } : null;
    case "mark":
      return { kind: "mark" };
    default:
      return null;
  }
}

/** Each entry has a `key`, a `kind` and its `message`. A tool call and its result make one entry. */
export function entriesOf(messages) {
  const entries = new Map();
  const calls = new Map();
  const addCall = (message, call) => {
    const key = `${message.id} ${call.tool_call_id}`;
    const entry = { key, kind: "call", message, name: call.name, input: call.arguments ?? "" };
    entries.set(key, entry);
    calls.set(call.tool_call_id, entry);
    return entry;
  };
  messages.forEach((message, index) => {
    for (const call of [message.tool_calls ?? []].flat()) addCall(message, call);
    for (const result of message.tool_returns ?? []) {
      // Its call may lie before the window.
      const entry = calls.get(result.tool_call_id) ?? addCall(message, { ...result, name: message.name });
      entry.result = result;
    }
    const content = contentOf(message);
    const key = `${message.id} ${message.message_type}`;
    if (content) {
      const unique = entries.has(key) ? `${key} ${index}` : key;
      entries.set(unique, { key: unique, message, ...content });
    }
  });
  return [...entries.values()];
}
