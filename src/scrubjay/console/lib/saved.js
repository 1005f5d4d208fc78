// What the browser keeps between visits. It may forbid storage or run out of it, and the console works without.
const PREFIX = "scrubjay.";

function storage(name) {
  let sealed = false;
  const attempt = (work) => {
    try {
      return work(globalThis[name]);
    } catch {
      return null;
    }
  };
  const set = (key, value) =>
    sealed || attempt((kept) => (value ? kept.setItem(PREFIX + key, value) : kept.removeItem(PREFIX + key)));
  return {
    get: (key) => attempt((kept) => kept.getItem(PREFIX + key)),
    set,
    /** Removes all but these keys. */
    wipe(...spared) {
      const own = (attempt(Object.keys) ?? []).filter((key) => key.startsWith(PREFIX));
      for (const key of own.map((each) => each.slice(PREFIX.length))) if (!spared.includes(key)) set(key, null);
    },
    /** While it is sealed, nothing is written. */
    seal(on) {
      sealed = on;
    },
  };
}

/** The IndexedDB database that holds the files of drafts. */
export const FILES_DATABASE = `${PREFIX}files`;

export function wipeFiles() {
  try {
    indexedDB.deleteDatabase(FILES_DATABASE);
  } catch {
    // Where storage is forbidden, nothing was kept.
  }
}

export const forTab = storage("sessionStorage");
export const forGood = storage("localStorage");
