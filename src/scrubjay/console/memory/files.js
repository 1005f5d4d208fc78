// The files of an agent's folders, and uploads to them.
import { get, patch, path, post, remove, upload } from "../lib/api.js";
import { bytes } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { html, useState } from "../lib/ui.js";
import { FileButton } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Select } from "../parts/form.js";
import { Icon } from "../parts/icon.js";
import { Status } from "../parts/labels.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { Pager } from "../parts/table.js";

function StoredFile({ file, reload }) {
  const { file_name: name, processing_status: status } = file;
  return html`<li>
    <${Icon} name="file" />
    <span class="grow">
      <strong class="clip" title=${name}>${name}</strong>
      <small>${file.error_message ?? bytes(file.file_size)}</small>
      ${status === "embedding" && html`<progress aria-label="Indexing ${name}" value=${file.chunks_embedded} max=${file.total_chunks} />`}
    </span>
    <${Status} value=${status} />
    <${ConfirmButton} look="quiet small" label="Delete ${name}" title="Delete ${name}?" warning="Every agent that holds this folder loses it."
      onConfirm=${() => remove(path`folders/${file.source_id}/${file.id}`).then(reload)} />
  </li>`;
}

function Folder({ id, revision }) {
  const pages = usePages(path`folders/${id}/files`, {}, { size: 20, local: true, on: ["files"], revision });
  return html`<${Loaded} from=${pages} empty=${html`<${Empty} title="This folder is empty" />`}>
      ${(files) => html`<ul class="card rows">${files.map((file) => html`<${StoredFile} key=${file.id} file=${file} reload=${pages.reload} />`)}</ul>`}
    <//>
    <${Pager} pages=${pages} />`;
}

/** The folder for an agent's first upload. It may be left from earlier, since detached. */
async function ownFolder(agent) {
  const name = `files-${agent.id.slice(-8)}`;
  const folder =
    (await get("folders/", { name }))[0] ??
    (await post("folders/", { name, description: `Uploaded for ${agent.name}.` }));
  await patch(path`agents/${agent.id}/folders/attach/${folder.id}`);
  return folder.id;
}

export function Files({ agent }) {
  const [uploaded, setUploaded] = useState(0);
  const folders = useGet(path`agents/${agent.id}/folders`, { limit: 500 }, { on: ["folders"], revision: uploaded });
  const [chosen, choose] = useState(null);
  const [sending, setSending] = useState(null);
  const [errors, setErrors] = useState([]);
  const folderId = chosen ?? folders.data?.[0]?.id;

  async function send(files) {
    const fail = (name) => (error) => setErrors((old) => [...old, { message: `${name}: ${error.message}` }]);
    setErrors([]);
    const id = folderId ?? (await ownFolder(agent).catch(fail("Making a folder")));
    for (const file of id ? files : []) {
      const show = (share) => setSending({ name: file.name, share });
      show(0);
      await upload(path`folders/${id}/upload`, file, show).catch(fail(file.name));
      setUploaded((count) => count + 1);
    }
    setSending(null);
  }

  function drop(event) {
    event.preventDefault();
    if (event.dataTransfer.files.length) send([...event.dataTransfer.files]);
  }

  return html`<${Loaded} from=${folders}>
    ${(found) => html`
      ${found.length > 1 && html`<${Select} label="Folder" value=${folderId} options=${found.map(({ id, name }) => [id, name])} onChange=${choose} />`}
      <div class="dropzone" onDragOver=${(event) => event.preventDefault()} onDrop=${drop}>
        <${FileButton} multiple onFiles=${send}>Upload files<//>
        <small>${sending ? `Sending ${sending.name}` : "or drop them here, for the agent to open and search"}</small>
        ${sending && html`<progress aria-label="Upload" value=${sending.share} />`}
      </div>
      ${errors.map((error) => html`<${Problem} error=${error} />`)}
      ${folderId && html`<${Folder} key=${folderId} id=${folderId} revision=${uploaded} />`}`}
  <//>`;
}
