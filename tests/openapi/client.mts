import createClient from "openapi-fetch";
import type { paths } from "./api.mjs";

declare const process: { argv: string[] };
const [baseUrl, model, input] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl });

const agent = await client.POST("/v1/agents/", {
  body: { model, memory_blocks: [{ label: "human", value: "Ada." }], metadata: { from: "a test" } },
});
if (!agent.data) throw new Error(JSON.stringify(agent.error.detail));
const params = { path: { agent_id: agent.data.id } };

const reply = await client.POST("/v1/agents/{agent_id}/messages", { params, body: { input } });
if (!reply.data || !("messages" in reply.data)) throw new Error(JSON.stringify(reply.error));
const called: string[] = reply.data.messages.flatMap((message) =>
  message.message_type === "tool_call_message" ? [message.tool_call.name] : [],
);

const held = await client.GET("/v1/agents/{agent_id}/core-memory/blocks", { params });
// @ts-expect-error A block has no such field.
held.data?.[0].colour;
console.log(JSON.stringify({ called, blocks: held.data?.map((block) => block.value) }));
