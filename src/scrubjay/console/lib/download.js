// Saving a file from the API. A link can't carry the key, so the page fetches the bytes.
import { request } from "./api.js";

export async function download(address, name) {
  const href = URL.createObjectURL(await (await request("GET", address)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
