// One Mastra agent with stored history, behind Mastra's server: PORT MODEL_URL DATABASE.
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { createNodeServer } from "@mastra/deployer/server";
import { LibSQLStore } from "@mastra/libsql";
import { Memory } from "@mastra/memory";

const [port, url, database] = process.argv.slice(2);
const helper = new Agent({
  id: "helper",
  name: "helper",
  instructions: "Be brief and kind.",
  model: { id: "scripted/gpt-4o-mini", url, apiKey: "scripted" },
  memory: new Memory(),
});
const storage = new LibSQLStore({ id: "store", url: `file:${database}` });
await createNodeServer(new Mastra({ agents: { helper }, storage, server: { host: "127.0.0.1", port: Number(port) } }));
