// Uploads to folders. They live outside the Files view, so that leaving it loses neither a file nor its failure.
import { get, patch, path, post, upload } from "../lib/api.js";
import { follow } from "../lib/changes.js";
import { Observable } from "../lib/observable.js";
import { whileWriting } from "../lib/unsaved.js";
import { toast } from "../parts/toasts.js";

/** Those that wait, are under way or have failed. Each is { file, agent, folderId, share, error }. */
export const uploads = new Observable([]);

let queue = Promise.resolve();

export const dismiss = (entry) => uploads.set(uploads.value.filter((each) => each !== entry));

function update(entry, changes) {
  Object.assign(entry, changes);
  uploads.set([...uploads.value]);
}

/** The folder that is for this agent alone, with no `id` until it is made. One that has since been shared is passed over. */
export async function ownFolder(agentId, number = 1) {
  const name = `files-${agentId.slice(-8)}${number > 1 ? `-${number}` : ""}`;
  const [folder] = await get("folders/", { name });
  if (!folder) return { name };
  const holders = await get(path`folders/${folder.id}/agents`, { limit: 2 });
  return holders.every((id) => id === agentId)
    ? { ...folder, held: holders.length > 0 }
    : ownFolder(agentId, number + 1);
}

async function readyOwnFolder(agent) {
  const own = await ownFolder(agent.id);
  const { id } = own.id ? own : await post("folders/", { name: own.name, description: `Uploaded for ${agent.name}.` });
  if (!own.held) await patch(path`agents/${agent.id}/folders/attach/${id}`);
  return id;
}

/** The server reads a file after it has taken it, and may fail then. */
function reportOutcome({ id, source_id: folderId, file_name: name }) {
  const control = new AbortController();
  async function check() {
    const file = await get(path`folders/${folderId}/files/${id}`).catch((error) => ({ error }));
    if (file.processing_status === "error") toast(`${name} can't be read. ${file.error_message}`, true);
    if (["error", "embedding", "completed"].includes(file.processing_status) || file.error?.status === 404)
      control.abort();
  }
  follow(check, { on: ["files"] }, control.signal);
}

async function send(entry) {
  const { agent, file } = entry;
  try {
    const folderId = entry.folderId ?? (await readyOwnFolder(agent));
    reportOutcome(await upload(path`folders/${folderId}/upload`, file, (share) => update(entry, { share })));
    dismiss(entry);
  } catch (error) {
    update(entry, { error });
    toast(`${file.name} was not uploaded for ${agent.name}. ${error.message}`, true);
  }
}

/** With no `folderId`, the files go to the agent's own folder. */
export function startUploads(agent, folderId, files) {
  const entries = files.map((file) => ({ file, agent, folderId, share: 0 }));
  uploads.set([...uploads.value, ...entries]);
  for (const entry of entries) queue = whileWriting(queue.then(() => send(entry)));
}

export function retry(entry) {
  dismiss(entry);
  startUploads(entry.agent, entry.folderId, [entry.file]);
}
