// What the browser keeps between visits. It may forbid storage or run out of it, and the console works without.
function storage(name) {
  const attempt = (work) => {
    try {
      return work(globalThis[name]);
    } catch {
      return null;
    }
  };
  return {
    get: (key) => attempt((kept) => kept.getItem(`scrubjay.${key}`)),
    set: (key, value) =>
      attempt((kept) => (value ? kept.setItem(`scrubjay.${key}`, value) : kept.removeItem(`scrubjay.${key}`))),
  };
}

export const forTab = storage("sessionStorage");
export const forGood = storage("localStorage");
