// Line icons on a 24-unit grid.
import { html } from "../lib/ui.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  agents: "M4 6a2 2 0 0 1 2-2h12a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-7l-4 4v-4H6a2 2 0 0 1-2-2zM9 10v1M15 10v1",
  runs: "M3 12h4l3-7 4 14 3-7h4",
  swarm: `${circle(5, 12, 2.5)}${circle(18, 6, 2.5)}${circle(18, 18, 2.5)}M7.5 11l8-4M7.5 13l8 4`,
  automation: `${circle(12, 12, 8.5)}M12 7v5l3 2`,
  users: `${circle(9, 8, 3.5)}M2.5 20a6.5 6 0 0 1 13 0M16 4.7a3.5 3.5 0 0 1 0 6.6M18 14.7a6 6 0 0 1 3.5 5.3`,
  approvals: "M12 3l7.5 3v6c0 4.5-3 7.5-7.5 9-4.5-1.5-7.5-4.5-7.5-9V6zM9 12l2 2 4-4",
  models: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  usage: "M4 4v16h16M9 16v-4M13.5 16V8M18 16v-6",
  more: `${circle(5, 12, 1)}${circle(12, 12, 1)}${circle(19, 12, 1)}`,
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  add: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  search: `${circle(11, 11, 6.5)}M16 16l4 4`,
  send: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  stop: "M7 7h10v10H7z",
  play: "M8 5l11 7-11 7z",
  pause: "M9 6v12M15 6v12",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  fork: `${circle(7, 5, 2)}${circle(7, 19, 2)}${circle(17, 7, 2)}M7 7v10M17 9c0 5-10 2-10 7`,
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4l3 2",
  upload: "M12 15V4M7 9l5-5 5 5M4 16v4h16v-4",
  download: "M12 4v11M7 10l5 5 5-5M4 16v4h16v-4",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  memory: "M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5",
  tool: "M8 8l-4 4 4 4M16 8l4 4-4 4M13.5 6l-3 12",
  thought: "M9 18h6M10 21h4M9 15c0-2-3-3-3-6a6 6 0 0 1 12 0c0 3-3 4-3 6z",
  alert: `${circle(12, 12, 8.5)}M12 8v5M12 16v.01`,
  theme: `${circle(12, 12, 8.5)}M12 7.5a4.5 4.5 0 0 1 0 9z`,
  key: `${circle(8, 15, 4)}M11 12l9-8M16 8l3 3`,
};
Object.assign(PATHS, { tools: PATHS.tool, keys: PATHS.key });

export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
}

export function Logo() {
  return html`<img class="logo" alt="" src=${new URL("../icon.svg", import.meta.url)} />`;
}
