import { batched } from '../../common/batched.js';
import type { Clock } from '../../common/clock.js';
import { errorMessage } from '../../common/error-message.js';
import { Pacer, type Steps } from '../../common/pacer.js';
import { decodeFieldTable } from '../../codec/field-table.js';
import type { StoredTopology, TopologyChange } from '../broker/ports/topology-store.js';
import type { ClusterView, NodeRecord, NodeReport, Placement } from './cluster-view.js';
import { measureClockOffset } from './database/clock-offset.js';
import type { ConnectionPool } from './database/database.js';
import { NODES } from './leases.js';

const KINDS = {
  vhosts: 'vhost',
  exchanges: 'exchange',
  queues: 'queue',
  bindings: 'binding',
  policies: 'policy',
  parameters: 'parameter',
} as const;
type Table = keyof typeof KINDS;
type Row = Record<string, unknown>;

interface Change {
  readonly version: number;
  readonly subject: Table | 'placements';
  readonly removed: boolean;
  readonly content: Row;
}

interface Page {
  readonly changes: Change[];
}

interface Head {
  readonly format: number;
  readonly version: string;
  readonly users_version: string;
  readonly nodes: NodeRecord[];
}

// Each is one statement, so that all of its parts are from one moment.
const HEAD = `format, version, users_version, ${NODES} AS nodes`;
const SNAPSHOT = `
  SELECT ${HEAD},
    ${[...Object.keys(KINDS), 'placements'].map((table) => `ARRAY(SELECT to_json(t) FROM ${table} t) AS ${table}`).join(', ')}
  FROM cluster`;
/** An answer is parsed in one go, so a long log is read in pages. */
const PAGE_CHANGES = 1000;
const PAGE = `ARRAY(
  SELECT to_json(c) FROM changes c WHERE c.version > $1 ORDER BY c.version LIMIT ${PAGE_CHANGES}) AS changes`;

export interface Follower {
  /** It may take many turns of the event loop. */
  changed(changes: Iterable<TopologyChange>): Promise<void>;
  placed(queue: string): void;
  usersChanged(): Promise<void>;
  nodesChanged(): void;
  /** The copy in memory cannot be brought up to date. */
  diverged(reason: string): void;
}

/** Keeps a node's copy of the topology, users, nodes and owners up with the database's log of changes. */
export class TopologyFeed {
  /** Resolves once memory has all that was committed before the call. Calls that overlap share a query. */
  readonly refresh: () => Promise<void> = batched(() => this.catchUp());
  private readonly pacer: Pacer;

  constructor(
    private readonly pool: ConnectionPool,
    private readonly view: ClusterView,
    private readonly progress: Pick<NodeReport, 'version' | 'usersVersion'>,
    private readonly clock: Clock,
    private readonly follower: Follower,
  ) {
    this.pacer = new Pacer(clock);
  }

  async load(): Promise<StoredTopology> {
    // Times of messages go from node to node, so all of them count by the database's clock.
    const clockOffsetMs = await measureClockOffset(this.pool, this.clock);
    const [all] = await this.pool.query<Head & Record<Table, Row[]> & { placements: Placement[] }>(SNAPSHOT);
    this.progress.version = Number(all!.version);
    this.view.format = all!.format;
    this.view.setNodes(all!.nodes);
    for (const placement of all!.placements) this.view.placements.set(placement.queue, placement);
    const tables = Object.keys(KINDS).map((table) => [table, all![table as Table].map(definitionOf)]);
    return { ...Object.fromEntries(tables), clockOffsetMs } as StoredTopology;
  }

  private async catchUp(): Promise<void> {
    const { progress, follower } = this;
    const { format, version, users_version, nodes, changes } = await this.readLog();
    if (changes.length !== Number(version) - progress.version)
      this.diverge("its copy of the topology does not match the database's");
    this.view.format = format;
    this.view.setNodes(nodes);
    for (const run of runsOf(changes)) {
      await this.follow(run).catch((error: unknown) =>
        this.diverge(`it cannot follow a change of the topology (${errorMessage(error)})`),
      );
      progress.version = run.at(-1)!.version;
    }
    follower.nodesChanged();
    if (Number(users_version) === progress.usersVersion) return;
    await follower.usersChanged();
    progress.usersVersion = Number(users_version);
  }

  /** Later pages end where the head does, so that all of the result is from one moment. */
  private async readLog(): Promise<Head & Page> {
    const { pool, progress } = this;
    const [first] = await pool.query<Head & Page>(`SELECT ${HEAD}, ${PAGE} FROM cluster`, [progress.version]);
    const { changes, version } = first!;
    for (let last = changes.at(-1); last && last.version < Number(version);) {
      const [page] = await pool.query<Page>(`SELECT ${PAGE}`, [last.version]);
      changes.push(...page!.changes.filter((change) => change.version <= Number(version)));
      last = page!.changes.at(-1);
    }
    return first!;
  }

  private follow(run: readonly Change[]): Promise<void> {
    return isPlacement(run[0]!) ? this.pacer.run(this.placing(run)) : this.follower.changed(decoded(run));
  }

  private *placing(changes: readonly Change[]): Steps {
    for (const { removed, content } of changes) {
      const placement = content as unknown as Placement;
      if (removed) this.view.placements.delete(placement.queue);
      else this.view.placements.set(placement.queue, placement);
      this.follower.placed(placement.queue);
      yield;
    }
  }

  private diverge(reason: string): never {
    this.follower.diverged(reason);
    throw new Error('this node has lost track of the topology');
  }
}

const isPlacement = ({ subject }: Change): boolean => subject === 'placements';

/** Splits the log into runs of placements and runs of definitions. An edit's definitions stay together. */
function runsOf(changes: readonly Change[]): Change[][] {
  const runs: Change[][] = [];
  for (const change of changes) {
    const run = runs.at(-1);
    if (run && isPlacement(run[0]!) === isPlacement(change)) run.push(change);
    else runs.push([change]);
  }
  return runs;
}

function* decoded(changes: readonly Change[]): Generator<TopologyChange> {
  for (const { subject, removed, content } of changes) {
    const change = { action: removed ? 'remove' : 'put', [KINDS[subject as Table]]: definitionOf(content) };
    yield change as unknown as TopologyChange;
  }
}

/** The columns are named as the fields are, and only field tables, a parameter's value and tags are encoded. */
function definitionOf(row: Row): Row {
  if ('component' in row) return { ...row, value: JSON.parse(row.value as string) };
  if ('tags' in row) return { ...row, tags: JSON.parse(row.tags as string) };
  const name = 'definition' in row ? 'definition' : 'arguments';
  const encoded = row[name];
  return typeof encoded === 'string'
    ? { ...row, [name]: decodeFieldTable(Buffer.from(encoded, 'base64')) }
    : row;
}
