// The files of a message: choosing them, and showing them.
import { path, request } from "../lib/api.js";
import { download } from "../lib/download.js";
import { bytes } from "../lib/format.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button } from "../parts/button.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const LARGEST = 300e6; // a browser's longest text can hold no more. The server has a limit of its own.

const dataUrl = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${blob.name ?? "The file"} can't be read.`));
    reader.readAsDataURL(blob);
  });

/** A file that the user chose, as a part of a message. */
export async function filePart(file) {
  if (file.size > LARGEST) throw new Error(`${file.name} is too large to send (${bytes(file.size)}).`);
  const data = (await dataUrl(file)).split(";base64,")[1] ?? "";
  return { type: "file", name: file.name, source: { type: "base64", media_type: file.type, data } };
}

/** Gives whether files are being dragged over an element, and that element's props. With no `onFiles` it takes none. */
export function useDrop(onFiles) {
  const [over, setOver] = useState(false);
  const withFiles = (handle) => (event) => {
    if (!onFiles || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    handle(event);
  };
  const props = {
    onDragOver: withFiles(() => setOver(true)),
    onDragLeave: (event) => event.currentTarget.contains(event.relatedTarget) || setOver(false),
    onDrop: withFiles((event) => {
      setOver(false);
      onFiles([...event.dataTransfer.files]);
    }),
  };
  return [over, props];
}

// An image's address can't carry the key, so the page fetches the bytes.
const content = async (file, signal) => (await request("GET", path`attachments/${file.id}`, { signal })).blob();

const save = (file) => download(path`attachments/${file.id}`, file.name);

function StoredPicture({ file }) {
  const [address, setAddress] = useState(null);
  useEffect(() => {
    const control = new AbortController();
    // If it fails, the button below still names the file, and says why when it is pressed.
    content(file, control.signal)
      .then(dataUrl)
      .then(setAddress, () => {});
    return () => control.abort();
  }, [file.id]);
  return address && html`<img alt=${file.name} src=${address} />`;
}

export function StoredFile({ file }) {
  return html`<div class="attachment">
    ${PICTURES.includes(file.media_type) && html`<${StoredPicture} file=${file} />`}
    <${Button} icon="download" look="small" label="Download ${file.name}" onClick=${() => save(file)}>
      <span class="clip">${file.name}</span><small>${bytes(file.size)}</small>
    <//>
    ${file.problem && html`<small role="note">${file.problem}</small>`}
  </div>`;
}

/** What a part holds besides text. An image at another address is named, and not fetched. */
export function Attachment({ part: { file, source } }) {
  if (file) return html`<${StoredFile} file=${file} />`;
  if (!source) return null;
  const picture = html`<img alt="Attachment" src="data:${source.media_type};base64,${source.data}" />`;
  return html`<div class="attachment">${source.data ? picture : html`<small>Image: ${source.url}</small>`}</div>`;
}
