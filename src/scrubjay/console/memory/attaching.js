// Giving an agent a block.
import { patch, path, post, remove } from "../lib/api.js";

export const attach = (agentId, blockId) => patch(path`agents/${agentId}/core-memory/blocks/attach/${blockId}`);

/** If the agent refuses it, no block is left behind. */
export async function addBlock(agentId, fields) {
  const block = await post("blocks/", fields);
  await attach(agentId, block.id).catch(async (error) => {
    await remove(path`blocks/${block.id}`);
    throw error;
  });
}
