import { type ReactNode, useId, useMemo } from 'react';
import { Link } from 'react-router';
import { exchangeUrl, queueUrl } from '../../components/links';
import { exchangeLabel } from '../../format';
import { arrange, BOX, type Drawing, shortened } from './graph-layout';
import { type Edge, edgeId, idOf, type Vertex } from './graph-model';

const MAX_NAME_LETTERS = 22;
/** A wide graph shrinks this far to fit, and then scrolls. */
const MIN_SCALE = 0.6;

interface Props {
  readonly vhost: string;
  readonly edges: readonly Edge[];
  /** Drawn even if no edge touches them. */
  readonly loose: readonly Vertex[];
  readonly label: string;
  /** Gives nothing for what does not exist. */
  readonly caption: (vertex: Vertex) => string | undefined;
  /** The ids of the route's edges and vertices, while one is tried. */
  readonly lit?: ReadonlySet<string>;
}

export function GraphView({ vhost, edges, loose, label, caption, lit }: Props): ReactNode {
  const arrow = useId();
  const shape = JSON.stringify([edges, loose]);
  const { width, height, boxes, lines } = useMemo(() => arrange(edges, loose), [shape]);
  const light = (id: string): string => (lit ? (lit.has(id) ? 'lit' : 'dim') : '');
  return (
    <div className="scroller">
      <svg
        className="graph"
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: width, minWidth: MIN_SCALE * width }}
        role="group"
        aria-label={label}
      >
        <marker
          id={arrow}
          viewBox="0 0 8 8"
          refX={8}
          refY={4}
          markerWidth={9}
          markerHeight={9}
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0,0 8,4 0,8z" />
        </marker>
        {lines.map((line) => (
          <path
            key={edgeId(line)}
            className={`edge ${light(edgeId(line))}`}
            d={line.curve}
            markerEnd={`url(#${arrow})`}
          />
        ))}
        {lines.map((line) => (
          <text key={edgeId(line)} className={`label ${light(edgeId(line))}`} x={line.x} y={line.y}>
            <title>{line.label}</title>
            {line.shortLabel}
          </text>
        ))}
        {boxes.map((box) => (
          <Box key={idOf(box)} vhost={vhost} box={box} caption={caption(box)} light={light(idOf(box))} />
        ))}
      </svg>
    </div>
  );
}

interface BoxProps {
  readonly vhost: string;
  readonly box: Drawing['boxes'][number];
  readonly caption: string | undefined;
  readonly light: string;
}

function Box({ vhost, box: { kind, name, x, y }, caption, light }: BoxProps): ReactNode {
  const shape = (
    <g transform={`translate(${x} ${y})`}>
      <title>{name}</title>
      <rect {...BOX} rx={kind === 'queue' ? 5 : BOX.height / 2} />
      <text x={BOX.width / 2} y={20}>
        {shortened(exchangeLabel(name), MAX_NAME_LETTERS)}
      </text>
      <text className="caption" x={BOX.width / 2} y={36}>
        {caption ?? 'does not exist'}
      </text>
    </g>
  );
  if (caption === undefined) return <g className="missing">{shape}</g>;
  return (
    <Link to={(kind === 'queue' ? queueUrl : exchangeUrl)({ vhost, name })} className={`${kind} ${light}`}>
      {shape}
    </Link>
  );
}
