// Uses an agent through the AI SDK's provider for Letta. Arguments: the server's address and a model's handle.
import { createLetta } from "@letta-ai/vercel-ai-sdk-provider";
import { generateText, streamText } from "ai";

const [baseUrl, model] = process.argv.slice(2);
const letta = createLetta({ baseUrl, token: "none" });
const { id } = await letta.client.agents.create({ model });
await letta.client.agents.retrieve(id);
const ask = (prompt) => ({ model: letta(), prompt, providerOptions: { letta: { agent: { id } } } });

const { text } = await generateText(ask("SAY Hello."));
const pieces = [];
for await (const piece of streamText(ask("SAY Hello from far away.")).textStream) pieces.push(piece);
console.log(JSON.stringify([text, pieces.join("")]));
