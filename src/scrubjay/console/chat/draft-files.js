// The bytes of a draft's files. They are kept in IndexedDB, so that they outlive a reload as its text does.
import { FILES_DATABASE } from "../lib/saved.js";

const KEPT_MS = 7 * 86_400_000; // a tab that closes can't clear up after itself

const held = new Map();

/** Resolves to the result of the request that `work` makes, or to nothing if the browser refuses. */
function inStore(work) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(FILES_DATABASE);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = reject;
    opening.onsuccess = () => resolve(opening.result);
  })
    .then(
      (database) =>
        new Promise((resolve, reject) => {
          const transaction = database.transaction("files", "readwrite");
          database.close(); // once the transaction has ended
          const request = work(transaction.objectStore("files"));
          transaction.oncomplete = () => resolve(request.result);
          transaction.onabort = reject;
        }),
    )
    .catch(() => {});
}

/** Gives what a draft notes of the file. Its id starts with the time. */
export function keepFile(file) {
  const id = `${Date.now()} ${Math.random()}`;
  held.set(id, file);
  inStore((files) => {
    files.delete(IDBKeyRange.upperBound(String(Date.now() - KEPT_MS)));
    return files.put(file, id);
  });
  return { id, name: file.name, size: file.size };
}

export function dropFile({ id }) {
  held.delete(id);
  inStore((files) => files.delete(id));
}

export async function fileOf({ id, name }) {
  const file = held.get(id) ?? (await inStore((files) => files.get(id)));
  if (!file) throw new Error(`The browser didn't keep ${name}. Remove it, and attach it again.`);
  return file;
}
