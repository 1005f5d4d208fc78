// A value that lives outside components, and redraws those that use it.
import { useLayoutEffect, useState } from "./ui.js";

export class Observable {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useObserved(observable) {
  const [, redraw] = useState(observable.value);
  useLayoutEffect(() => observable.subscribe(redraw), [observable]);
  return observable.value;
}
