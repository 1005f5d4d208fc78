// Drives the real clients of both protocols. It runs in Node, and bundled in a browser.
import { HttpAgent, buildResumeArray } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  readUIMessageStream,
  validateUIMessages,
} from "ai";

const SEARCH = 'CALL conversation_search {"query": "tea"}';
const INSERT = 'CALL archival_memory_insert {"content": "Tea."}';
const SEND_FILE = 'CALL send_file {"name": "b.txt", "text": "Hello"}';
const SLOW = `${SEARCH}\nSLEEP 1\nSAY At last.`;
const ENDLESS = `${SEARCH}\nWAIT ever\nSAY Late.`;
const LOCATE = { description: "Where the user is.", parameters: { type: "object" } };

async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    if (tries > 3000) throw new Error(`still not true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

// What `useChat` wraps, with plain state in place of React's.
class Chat extends AbstractChat {
  constructor({ messages = [], ...init }) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: (thing) => structuredClone(thing),
    };
    super({ ...init, state });
  }
}

export async function aiSdk(base, headers) {
  const api = `${base}/ai-sdk`;
  const transport = new DefaultChatTransport({ api, headers, body: { tools: { locate: LOCATE } } });
  const [seen, errors] = [{ located: 0 }, []];
  const outline = (message) => message.parts.map((part) => (part.type.startsWith("tool-") ? part.state : (part.text ?? part.type)));
  const last = () => outline(chat.lastMessage).filter((part) => part !== "step-start");

  async function open() {
    const messages = await (await fetch(`${api}/c1`, { headers })).json();
    const opened = new Chat({
      id: "c1",
      transport,
      messages: messages.length ? await validateUIMessages({ messages }) : [],
      onError: (error) => errors.push(error.message),
      onToolCall({ toolCall }) {
        seen.located++;
        opened.addToolOutput({ tool: "locate", toolCallId: toolCall.toolCallId, output: "Oslo" });
      },
      sendAutomaticallyWhen: (state) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
        (lastAssistantMessageIsCompleteWithToolCalls(state) &&
          !state.messages.at(-1).parts.some((part) => part.state === "approval-requested")),
    });
    await opened.resumeStream();
    return opened;
  }
  const ends = () => until(() => errors.length || (chat.status === "ready" && chat.lastMessage.parts.at(-1).type === "text"));
  async function decide(approved) {
    const { id } = chat.lastMessage.parts.find((part) => part.state === "approval-requested").approval;
    await chat.addToolApprovalResponse({ id, approved });
    await ends();
  }

  let chat = await open();
  await chat.sendMessage({ text: `${SEARCH}\nSAY <think>Hm.</think>No tea.` });
  seen.turn = last();
  await chat.sendMessage({ text: "SAY Let me see. </think>Yes." });
  seen.withdrawn = last();
  chat = await open();
  await chat.regenerate();
  seen.regenerated = (await open()).messages.length;

  await chat.sendMessage({ text: "CALL locate" });
  await ends();
  chat = await open();
  seen.clientTool = last();
  await chat.sendMessage({ text: `${INSERT}\nSAY Fine.` });
  chat = await open();
  await decide(false);
  seen.denied = last();
  const both = [{ name: "locate", arguments: {} }, { name: "archival_memory_insert", arguments: { content: "Tea." } }];
  await chat.sendMessage({ text: `PARALLEL ${JSON.stringify(both)}\nSAY Both.` });
  await decide(true);
  seen.approved = last();
  await chat.sendMessage({ text: `${SEND_FILE}\nSAY Sent.`, files: [{ type: "file", mediaType: "text/plain", url: "data:text/plain,Hi" }] });
  seen.file = last();

  for (const text of [SLOW, ENDLESS]) {
    const before = chat.messages.length;
    chat.sendMessage({ text });
    await until(() => chat.messages.length === before + 2 && last().includes("output-available"));
    await chat.stop();
    if (text === ENDLESS) await fetch(`${api}/c1/cancel`, { method: "POST", headers });
    chat = await open();
    seen[text === SLOW ? "resumed" : "stopped"] = last();
  }
  await chat.sendMessage({ text: "CALL pass_on" });
  seen.handoff = last();
  const whole = (each) => JSON.stringify(each.messages.map((message) => [message.id, outline(message)]));
  seen.sameAfterReload = whole(chat) === whole(await open());

  const messages = [{ id: "u", role: "user", parts: [{ type: "text", text: "Hello" }] }];
  const stream = await transport.sendMessages({ chatId: "c2", messages, trigger: "submit-message" });
  for await (const message of readUIMessageStream({ stream, terminateOnError: true })) seen.read = outline(message);
  await chat.sendMessage({ text: " " });
  return { ...seen, errors };
}

// `runAgent` passes every event through `verifyEvents`, and rejects if one is out of order.
export async function agUi(base, headers) {
  const [url, seen] = [`${base}/ag-ui`, {}];
  const tools = [{ name: "locate", ...LOCATE }];
  const outline = (message) => (message.role === "assistant" && !message.toolCalls ? message.content : message.role);
  const last = () => agent.messages.slice(agent.messages.findLastIndex((each) => each.role === "user") + 1).map(outline);

  async function open() {
    const opened = new HttpAgent({ url, headers, threadId: "t1" });
    await opened.runAgent();
    return opened;
  }
  function say(content, subscriber) {
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return agent.runAgent({ tools }, subscriber);
  }

  let agent = await open();
  await say(`${SEARCH}\nSAY <think>Hm.</think>No tea.`);
  seen.turn = last();
  await say("SAY Let me see. </think>Yes.");
  seen.withdrawn = last().sort();
  agent = await open();
  agent.setMessages(agent.messages.slice(0, -2));
  await agent.runAgent();
  seen.regenerated = (await open()).messages.filter((each) => each.role === "user").length;

  await say("CALL locate");
  agent.addMessage({ id: "result", role: "tool", toolCallId: agent.messages.at(-1).toolCalls[0].id, content: "Oslo" });
  await agent.runAgent({ tools });
  seen.clientTool = last();
  await say(`${INSERT}\nSAY Saved.`);
  agent = await open();
  const answers = { [agent.pendingInterrupts[0].id]: { status: "resolved", payload: { approved: true } } };
  await agent.runAgent({ resume: buildResumeArray(agent.pendingInterrupts, answers) });
  seen.approved = last();
  await say([{ type: "text", text: SEND_FILE }, { type: "document", source: { type: "data", value: "SGk=", mimeType: "text/plain" } }]);
  seen.file = agent.messages.at(-2).content.at(-1).metadata.filename;

  await say(SLOW, { onToolCallResultEvent: () => agent.abortRun() });
  agent = await open();
  seen.resumed = last();
  await say(ENDLESS, {
    onToolCallResultEvent: () => void fetch(`${url}/t1/cancel`, { method: "POST", headers }),
    onRunFinishedEvent: ({ outcome }) => void (seen.stopped = outcome),
  });
  await say("CALL pass_on");
  seen.handoff = last();
  const whole = (each) => JSON.stringify(each.messages.map((message) => [message.id, outline(message)]));
  seen.sameAfterReload = whole(agent) === whole(await open());
  await say("FAIL 400", { onRunErrorEvent: ({ event }) => void (seen.failed = event.code) });
  await say(" ").catch((error) => (seen.refused = [error.status, error.payload.message]));
  return seen;
}

if (globalThis.process?.argv) {
  const [name, base, headers] = process.argv.slice(2);
  console.log(JSON.stringify(await { aiSdk, agUi }[name](base, JSON.parse(headers))));
}
