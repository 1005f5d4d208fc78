// The UI library under one name. Whatever is put into an html`` template is text, never markup.
import { h } from "preact";
import htm from "../vendor/htm/htm.mjs";

export { render } from "preact";
export {
  useEffect,
  useErrorBoundary,
  useId,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "../vendor/preact/hooks.mjs";

export const html = htm.bind(h);
