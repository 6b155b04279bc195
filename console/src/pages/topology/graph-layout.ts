import { Graph, layout } from '@dagrejs/dagre';
import { type Edge, edgeId, idOf, type Vertex } from './graph-model';

export const BOX = { width: 180, height: 46 };
const LETTER_PX = 7;
const MAX_LABEL_LETTERS = 28;
/** In a taller graph, an exchange in the middle of its queues would be off the screen, so it goes to the top. */
const MAX_CENTRED_EDGES = 12;

interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Drawing {
  readonly width: number;
  readonly height: number;
  readonly boxes: ReadonlyArray<Vertex & Point>;
  readonly lines: ReadonlyArray<Edge & Point & { readonly curve: string; readonly shortLabel: string }>;
}

export const shortened = (text: string, letters: number): string =>
  text.length > letters ? `${text.slice(0, letters - 1)}…` : text;

const labelWidth = ({ label }: Edge): number => LETTER_PX * Math.min(label.length, MAX_LABEL_LETTERS) + 1;

export function arrange(edges: readonly Edge[], loose: readonly Vertex[]): Drawing {
  const vertices = new Map(
    [...edges.flatMap(({ from, to }) => [from, to]), ...loose].map((end) => [idOf(end), end]),
  );
  const graph = new Graph({ multigraph: true }).setGraph({
    rankdir: 'LR',
    align: edges.length > MAX_CENTRED_EDGES ? 'UL' : undefined,
    nodesep: 14,
    ranksep: 100,
    marginx: 4,
    marginy: 4,
  });
  for (const id of vertices.keys()) graph.setNode(id, { ...BOX });
  const ends = (edge: Edge): { v: string; w: string; name: string } => ({
    v: idOf(edge.from),
    w: idOf(edge.to),
    name: edgeId(edge),
  });
  for (const edge of edges) graph.setEdge(ends(edge), { width: labelWidth(edge), height: 18, labelpos: 'c' });
  layout(graph);
  // Lines bend before and after a column of labels, so that none crosses another's label.
  const columns = Map.groupBy(edges, (edge) => (graph.edge(ends(edge)) as Point).x);
  const across = ({ x, y }: Point, direction: number): Point[] => {
    const half = (direction * Math.max(0, ...(columns.get(x) ?? []).map(labelWidth))) / 2;
    return [
      { x: x - half, y },
      { x: x + half, y },
    ];
  };
  const { width, height } = graph.graph() as { width: number; height: number };
  return {
    width,
    height,
    boxes: [...vertices].map(([id, vertex]) => {
      const { x, y } = graph.node(id) as Point;
      return { ...vertex, x: x - BOX.width / 2, y: y - BOX.height / 2 };
    }),
    lines: edges.map((edge) => {
      const { x, y, points } = graph.edge(ends(edge)) as Point & { points: Point[] };
      const [from, to] = [edge.from, edge.to].map((end) => graph.node(idOf(end)) as Point) as [Point, Point];
      const side = (Math.sign(to.x - from.x) * BOX.width) / 2;
      const stops = side
        ? [
            { x: from.x + side, y: from.y },
            ...points.slice(1, -1).flatMap((point) => across(point, Math.sign(side))),
            { x: to.x - side, y: to.y },
          ]
        : points;
      return {
        ...edge,
        x,
        y,
        curve: curveThrough(stops),
        shortLabel: shortened(edge.label, MAX_LABEL_LETTERS),
      };
    }),
  };
}

/** Level at every point, so that a label lies along its line. */
function curveThrough(points: readonly Point[]): string {
  return points
    .map(({ x, y }, index) => {
      const previous = points[index - 1];
      if (!previous) return `M${x},${y}`;
      const bendX = (previous.x + x) / 2;
      return `C${bendX},${previous.y} ${bendX},${y} ${x},${y}`;
    })
    .join(' ');
}
