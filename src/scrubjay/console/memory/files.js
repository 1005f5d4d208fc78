// The files of an agent's folders, and uploads to them.
import { AgentLink } from "../agents/names.js";
import { path, remove } from "../lib/api.js";
import { follow } from "../lib/changes.js";
import { bytes } from "../lib/format.js";
import { useGet, usePages } from "../lib/loading.js";
import { useObserved } from "../lib/observable.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button, FileButton } from "../parts/button.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Fold } from "../parts/fold.js";
import { Select } from "../parts/form.js";
import { Icon } from "../parts/icon.js";
import { Status } from "../parts/labels.js";
import { Loaded, Problem } from "../parts/states.js";
import { Pager, Rows } from "../parts/table.js";
import { dismiss, ownFolder, retry, startUploads, uploads } from "./uploads.js";

const MAX_NAMED = 5;
const MAX_OPEN = 3;

function StoredFile({ file, reload }) {
  const { file_name: name, processing_status: status } = file;
  return html`<${Icon} name="file" />
    <span class="grow">
      <strong class="clip" title=${name}>${name}</strong>
      <small>${file.error_message ?? bytes(file.file_size)}</small>
      ${status === "embedding" && html`<progress aria-label="Indexing ${name}" value=${file.chunks_embedded} max=${file.total_chunks} />`}
    </span>
    <${Status} value=${status} />
    <${ConfirmButton} look="quiet small" label="Delete ${name}" title="Delete ${name}?" warning="Every agent that holds this folder loses it."
      onConfirm=${() => remove(path`folders/${file.source_id}/${file.id}`).then(reload)} />`;
}

function Folder({ folder }) {
  const pages = usePages(path`folders/${folder.id}/files`, {}, { size: 20, local: true, on: ["files"] });
  return html`<${Loaded} from=${pages} empty=${html`<small>This folder is empty.</small>`}>
      ${(files) => html`<${Rows} label="Files in ${folder.name}" rows=${files} source=${pages.url}>
        ${(file) => html`<${StoredFile} file=${file} reload=${pages.reload} />`}
      <//>`}
    <//>
    <${Pager} pages=${pages} />`;
}

function OtherReaders({ agent, folderId }) {
  const found = useGet(path`folders/${folderId}/agents`, { limit: MAX_NAMED + 2 }, { on: ["folders"] });
  return html`<${Loaded} from=${found}>
    ${(holders) => {
      const others = holders.filter((id) => id !== agent.id);
      if (!others.length) return html`<small>No other agent can read it.</small>`;
      const links = others.slice(0, MAX_NAMED).map((id, index) => html`${index ? ", " : ""}<${AgentLink} id=${id} />`);
      return html`<p class="notice warn"><span>Other agents can read it too: ${links}${others.length > MAX_NAMED && " and more"}.</span></p>`;
    }}
  <//>`;
}

function Upload({ entry }) {
  const { file, share, error } = entry;
  if (!error)
    return html`<div class="stack tight"><small class="clip">Sending ${file.name}</small><progress aria-label="Upload of ${file.name}" value=${share} /></div>`;
  return html`<div class="stack tight">
    <${Problem} error=${{ message: `${file.name}: ${error.message}` }} />
    <div class="row end tight">
      <${Button} look="small" label="Discard ${file.name}" onClick=${() => dismiss(entry)}>Discard<//>
      <${Button} look="small" label="Send again: ${file.name}" onClick=${() => retry(entry)}>Send again<//>
    </div>
  </div>`;
}

function useOwnFolder(agentId) {
  const [found, setFound] = useState({});
  useEffect(() => {
    const control = new AbortController();
    async function read() {
      const outcome = await ownFolder(agentId).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      setFound((old) => ({ data: old.data, ...outcome }));
      return !outcome.error;
    }
    follow(read, { on: ["folders"] }, control.signal);
    return () => control.abort();
  }, [agentId]);
  return found;
}

function Dropzone({ agent, own, folders }) {
  const [chosenId, choose] = useState("");
  const others = folders.filter(({ id }) => id !== own.id);
  const chosen = others.find(({ id }) => id === chosenId);
  const options = [["", `${agent.name}'s own folder`], ...others.map(({ id, name }) => [id, name])];
  const send = (files) => startUploads(agent, chosen?.id, files);
  function drop(event) {
    event.preventDefault();
    send([...event.dataTransfer.files]);
  }
  return html`<section class="dropzone" aria-label="Upload" onDragOver=${(event) => event.preventDefault()} onDrop=${drop}>
    <${FileButton} multiple onFiles=${send}>Upload files<//>
    ${others.length > 0 && html`<${Select} label="Upload to" value=${chosen?.id ?? ""} options=${options} onChange=${choose} />`}
    <small>Or drop them here. They go to <strong>${(chosen ?? own).name}</strong>, which ${agent.name} reads for anybody who talks to it.</small>
    ${chosen ? html`<${OtherReaders} agent=${agent} folderId=${chosen.id} />` : html`<small>No other agent can read it.</small>`}
  </section>`;
}

export function Files({ agent }) {
  const held = useGet(path`agents/${agent.id}/folders`, { limit: 500 }, { on: ["folders"] });
  const own = useOwnFolder(agent.id);
  const entries = useObserved(uploads).filter((entry) => entry.agent.id === agent.id);
  return html`<${Loaded} from=${held}>
    ${(folders) => html`
      <${Loaded} from=${own}>${(folder) => html`<${Dropzone} agent=${agent} own=${folder} folders=${folders} />`}<//>
      ${entries.map((entry) => html`<${Upload} entry=${entry} />`)}
      ${folders.map(
        (
          folder,
          index,
        ) => html`<${Fold} key=${folder.id} open=${index < MAX_OPEN} summary=${html`<strong class="clip">${folder.name}</strong>`}>
        <${Folder} folder=${folder} />
      <//>`,
      )}`}
  <//>`;
}
