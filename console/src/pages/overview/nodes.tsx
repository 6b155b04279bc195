import type { ReactNode } from 'react';
import type { BrokerNode, Overview } from '../../api/types';
import { Badge, Card } from '../../components/layout';
import { LocalListing } from '../../components/listing';
import { Loaded } from '../../components/loaded';
import type { Column } from '../../components/table';
import { bytes, duration } from '../../format';
import { useNodes } from '../../shell/session';

const columns = (overview: Overview | undefined): Array<Column<BrokerNode>> => [
  { title: 'Name', kind: 'name', sort: 'name', cell: ({ name }) => name },
  { title: 'Status', cell: (node) => overview && status(node, overview) },
  { title: 'Memory', sort: 'mem_used', cell: memory },
  { title: 'Disk', sort: 'disk_free', cell: disk },
  {
    title: 'Up for',
    kind: 'number',
    sort: 'uptime',
    cell: ({ uptime }) => uptime !== undefined && duration(uptime),
  },
];

export function Nodes({ overview }: { overview: Overview | undefined }): ReactNode {
  const query = useNodes();
  return (
    <Card title={query.data?.length === 1 ? 'Node' : 'Nodes'}>
      <Loaded query={query}>
        {(nodes) => (
          <LocalListing
            id="nodes"
            label="Nodes"
            columns={columns(overview)}
            rows={nodes}
            identify={({ name }) => name}
            empty="No node is known."
          />
        )}
      </Loaded>
    </Card>
  );
}

/** A node has only its own figures, so the overview tells how the others are. */
function status(node: BrokerNode, overview: Overview): ReactNode {
  if (!node.running) return <Badge tone="bad">down</Badge>;
  if (overview.unreachable_nodes.includes(node.name)) return <Badge tone="bad">no answer</Badge>;
  const alarm = overview.alarms_elsewhere.find((each) => each.node === node.name);
  if (alarm) return <Badge tone="bad">{alarm.resource} alarm</Badge>;
  if (node.mem_alarm) return <Badge tone="bad">memory alarm</Badge>;
  if (node.disk_free_alarm) return <Badge tone="bad">disk alarm</Badge>;
  if (node.database_alarm) return <Badge tone="bad">database alarm</Badge>;
  if (node.being_drained) return <Badge tone="warn">drained</Badge>;
  return <Badge tone="good">running</Badge>;
}

function memory({ running, mem_used: used, mem_limit: limit }: BrokerNode): ReactNode {
  if (used === undefined || limit === undefined)
    return running && <span className="muted">in its own console</span>;
  return (
    <span className="unbroken">
      {bytes(used)} <span className="muted">of {bytes(limit)}</span>
      <meter aria-label="Memory used" value={used / limit} low={0.7} high={0.9} optimum={0} />
    </span>
  );
}

function disk({ disk_free: free, disk_free_limit: limit }: BrokerNode): ReactNode {
  if (typeof free !== 'number' || limit === undefined) return null;
  return (
    <span className="unbroken">
      {bytes(free)} free <span className="muted">(alarm under {bytes(limit)})</span>
    </span>
  );
}
