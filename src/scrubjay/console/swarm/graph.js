// The navigation graph as a picture.

import { clipped } from "../lib/format.js";
import { needStyles } from "../lib/lazy.js";
import { chatLink } from "../lib/route.js";
import { html, useEffect, useMemo, useState } from "../lib/ui.js";
import { Loading, Problem } from "../parts/states.js";

needStyles("figures");

const [WIDTH, HEIGHT] = [164, 56];

/** A way back names no agent. It leads to the first agent of the conversation, or to any that hands over to this. */
function arrowsOf(edges, firstId) {
  const targets = (edge) => {
    if (edge.to) return [edge.to];
    if (edge.kind === "triage") return [firstId];
    return edge.kind === "back" ? edges.filter(({ to }) => to === edge.from).map(({ from }) => from) : [];
  };
  return edges
    .flatMap((edge) => targets(edge).map((to) => ({ ...edge, to, returns: !edge.to })))
    .filter(({ from, to }) => from !== to);
}

function laidOut({ Graph, layout }, swarm, firstId) {
  const rankdir = matchMedia("(max-width: 760px)").matches ? "TB" : "LR";
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: rankdir === "TB" ? 16 : 40, edgesep: 24, ranksep: 110, marginx: 8, marginy: 8 });
  for (const agent of swarm.agents) graph.setNode(agent.id, { ...agent, width: WIDTH, height: HEIGHT });
  // Ways back are laid out forwards, so that the first agent stays first.
  arrowsOf(swarm.edges, firstId).forEach((arrow, index) => {
    graph.setEdge(...(arrow.returns ? [arrow.to, arrow.from] : [arrow.from, arrow.to]), arrow, String(index));
  });
  layout(graph);
  return {
    ...graph.graph(),
    nodes: graph.nodes().map((id) => graph.node(id)),
    arrows: graph.edges().map((id) => graph.edge(id)),
  };
}

function curve({ points, returns }) {
  const [first, ...rest] = returns ? points.toReversed() : points;
  const bends = rest.slice(0, -1).map((point, index) => {
    const next = rest[index + 1];
    const end = index === rest.length - 2 ? next : { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 };
    return `Q${point.x} ${point.y} ${end.x} ${end.y}`;
  });
  return `M${first.x} ${first.y}${bends.join("")}`;
}

function Node({ node, active, first }) {
  const note = active ? "In charge" : first && "Starts here";
  return html`<a href=${chatLink(node.id)} class="node ${active ? "active" : ""}" aria-label=${active ? `${node.name}, in charge` : node.name}>
    <title>${node.name}</title>
    <rect x=${node.x - WIDTH / 2} y=${node.y - HEIGHT / 2} width=${WIDTH} height=${HEIGHT} rx="12" />
    <text x=${node.x} y=${node.y + (note ? -3 : 5)}>${clipped(node.name, 17)}</text>
    ${note && html`<text class="note" x=${node.x} y=${node.y + 15}>${note}</text>`}
  </a>`;
}

export function SwarmGraph({ swarm, firstId, activeId }) {
  const [{ dagre, error }, setLibrary] = useState({});
  useEffect(() => {
    import("../vendor/dagre/dagre.esm.js").then(
      (loaded) => setLibrary({ dagre: loaded }),
      (failure) => setLibrary({ error: failure }),
    );
  }, []);
  const picture = useMemo(() => dagre && laidOut(dagre, swarm, firstId), [dagre, swarm, firstId]);
  if (!picture) return error ? html`<${Problem} error=${error} />` : html`<${Loading} />`;
  const { width, height, nodes, arrows } = picture;
  return html`<div class="card graph">
    <svg viewBox="0 0 ${width} ${height}" width=${width} role="group" aria-label="Handoff graph" style=${{ minWidth: `${width * 0.7}px` }}>
      <marker id="arrow" viewBox="0 0 10 10" refX="10" refY="5" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 1 10 5 0 9z" /></marker>
      ${arrows.map((arrow) => html`<path class="arrow ${arrow.returns ? "returns" : ""}" d=${curve(arrow)} marker-end="url(#arrow)"><title>${arrow.tool}</title></path>`)}
      ${nodes.map((node) => html`<${Node} key=${node.id} node=${node} active=${node.id === activeId} first=${node.id === firstId} />`)}
    </svg>
  </div>`;
}
