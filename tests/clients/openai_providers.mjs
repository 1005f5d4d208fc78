// Talks to an agent through each of the AI SDK's providers for OpenAI's API, and prints what came back.
import { createOpenResponses } from "@ai-sdk/open-responses";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, agent, provider] = process.argv.slice(2);
const openai = createOpenAI({ baseURL, apiKey: "none" });
const model = {
  responses: () => openai(agent),
  chat: () => openai.chat(agent),
  compatible: () => createOpenAICompatible({ name: "scrubjay", baseURL, supportsStructuredOutputs: true })(agent),
  open: () => createOpenResponses({ name: "scrubjay", url: `${baseURL}/responses` })(agent),
}[provider]();

const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `Snow in ${city}.` });
const messages = [];
const texts = [];

async function say(ask, content, more = {}) {
  messages.push({ role: "user", content });
  const options = { instructions: "Be brief.", topP: 0.9, tools: { weather }, stopWhen: stepCountIs(3), maxRetries: 0 };
  const result = await ask({ model, messages, ...options, ...more });
  texts.push(await result.text);
  messages.push(...(await result.responseMessages));
  return result;
}

await say(generateText, "hi");
await say(streamText, 'CALL weather {"city": "Oslo"}');
await say(generateText, 'CALL weather {"city": "Bergen"}');
const { output } = await say(generateText, 'SAY {"n": 1}', { output: Output.object({ schema: z.object({ n: z.number() }) }) });
const errors = [];
await streamText({ model, prompt: "FAIL 400", maxRetries: 0, onError: ({ error }) => errors.push(error.message) }).consumeStream();
console.log(JSON.stringify({ texts, output, errors }));
