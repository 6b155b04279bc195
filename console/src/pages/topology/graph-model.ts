import type { Binding, Exchange, Route } from '../../api/types';
import { valueText } from '../../format';

/** More cannot be read, and would take seconds to lay out. */
export const MAX_EDGES = 120;

export interface Vertex {
  readonly kind: 'exchange' | 'queue';
  readonly name: string;
}

export interface Edge {
  readonly from: Vertex;
  readonly to: Vertex;
  readonly label: string;
}

export const idOf = ({ kind, name }: Vertex): string => `${kind} ${name}`;
export const edgeId = ({ from, to }: Edge): string => JSON.stringify([idOf(from), idOf(to)]);

function bindingEdge({
  source,
  destination,
  destination_type,
  routing_key,
  arguments: table,
}: Binding): Edge {
  const conditions = Object.entries(table)
    .filter(([name]) => name !== 'x-match')
    .map(([name, value]) =>
      name === 'x-filter' ? `if ${String(value)}` : `${name}=${JSON.stringify(value)}`,
    );
  // It comes first, as a long label loses its end.
  const match = table['x-match'] === undefined ? '' : `${valueText(table['x-match'])} of:`;
  return {
    from: { kind: 'exchange', name: source },
    to: { kind: destination_type, name: destination },
    label: [match, routing_key, ...conditions].filter(Boolean).join(' '),
  };
}

function alternateEdge(source: string, destination: string): Edge {
  return {
    from: { kind: 'exchange', name: source },
    to: { kind: 'exchange', name: destination },
    label: '(otherwise)',
  };
}

export function routeEdges(route: Route): Edge[] {
  return [
    ...route.bindings.map(bindingEdge),
    ...route.alternates.map(({ source, destination }) => alternateEdge(source, destination)),
  ];
}

/** The default exchange, which leads to every queue, is left out. */
export function declaredEdges(exchanges: readonly Exchange[], bindings: readonly Binding[]): Edge[] {
  const alternates = exchanges.flatMap(({ name, alternate_exchange: alternate }) =>
    alternate !== undefined ? [alternateEdge(name, alternate)] : [],
  );
  return [...bindings.filter(({ source }) => source !== '').map(bindingEdge), ...alternates];
}

export function reachableFrom(exchange: string, edges: readonly Edge[]): Edge[] {
  const outgoing = Map.groupBy(edges, ({ from }) => from.name);
  const reached = new Set([exchange]);
  for (const name of reached) {
    for (const { to } of outgoing.get(name) ?? []) if (to.kind === 'exchange') reached.add(to.name);
  }
  return edges.filter(({ from }) => reached.has(from.name));
}

/** One edge for each pair of ends. When not all fit, those of the route are kept. */
export function drawable(
  declared: readonly Edge[],
  route: readonly Edge[],
): { edges: Edge[]; total: number } {
  const lit = new Set(route.map(edgeId));
  const edges = [...Map.groupBy([...declared, ...route], edgeId).values()].map((parallel) => ({
    ...parallel[0]!,
    label: [...new Set(parallel.map(({ label }) => label))].join(', '),
  }));
  if (edges.length > MAX_EDGES) edges.sort((left, right) => +lit.has(edgeId(right)) - +lit.has(edgeId(left)));
  return { edges: edges.slice(0, MAX_EDGES), total: edges.length };
}
