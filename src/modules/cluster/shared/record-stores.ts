import type { Clock } from '../../../common/clock.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { MemoryAccount } from '../../broker/flow/memory-account.js';
import type { SharedNames, SharedStore, SharedStores } from '../../broker/ports/shared-store.js';
import { quote } from '../../broker/quote.js';
import type { ClusterView } from '../cluster-view.js';
import { databaseProblem, type Query } from '../database/database.js';
import { UnreachableError } from '../links/peer.js';
import type { Peers } from '../links/peers.js';
import { forgetDeletions, provideStore } from './record-statements.js';
import { RecordStore } from './record-store.js';

/** A deletion is kept for long enough that every node has read it. */
const DELETION_KEPT_MS = 60_000;

interface StoreRow {
  readonly id: number;
  readonly vhost: string;
  readonly name: string;
  readonly version: string;
}

/** The stores that plugins have open on one node, under one lease. */
export class RecordStores implements SharedStores {
  private readonly opened = new Map<number, RecordStore>();
  private readonly vacancyListeners: Array<() => void> = [];
  private known: readonly StoreRow[] = [];
  private epochs: readonly number[] = [];
  private closed = false;

  constructor(
    private readonly query: Query,
    private readonly view: ClusterView,
    private readonly peers: Peers,
    private readonly clock: Clock,
    private readonly memory: () => MemoryAccount,
  ) {}

  async open(vhost: string, name: string): Promise<SharedStore> {
    const id = await provideStore(this.query, vhost, name).catch((error: unknown) => {
      throw new BrokerError('RESOURCE_ERROR', `cannot use the cluster's database: ${databaseProblem(error)}`);
    });
    if (id === undefined) throw new BrokerError('NOT_ALLOWED', `vhost ${quote(vhost)} not found`);
    if (this.closed) throw new BrokerError('CONNECTION_FORCED', 'the broker is shutting down');
    const store =
      this.opened.get(id) ??
      new RecordStore(
        this.query,
        id,
        this.view.epoch,
        (...call) => this.ask(id, ...call),
        this.clock,
        this.memory(),
      );
    this.opened.set(id, store);
    await store.refresh();
    return store;
  }

  openNames(vhost: string, name: string): Promise<SharedNames> {
    return this.open(vhost, name);
  }

  vhostsWith(name: string): string[] {
    return this.known.filter((row) => row.name === name).map(({ vhost }) => vhost);
  }

  async synced(): Promise<boolean> {
    return (await Promise.all([...this.opened.values()].map((store) => store.synced()))).every(Boolean);
  }

  onVacancy(listener: () => void): void {
    this.vacancyListeners.push(listener);
  }

  async surrender(store: number, name: string, request: string): Promise<void> {
    await this.opened.get(store)?.claims.surrender(name, request);
  }

  /** Follows what the other nodes have done, and notices those that have left. */
  async poll(): Promise<void> {
    const epochs = this.view.live.map(({ epoch }) => epoch);
    const stores = [...this.opened.values()];
    this.known = await this.query<StoreRow>('SELECT id, vhost, name, version FROM stores');
    const isVacancy = this.epochs.some((epoch) => !epochs.includes(epoch));
    this.epochs = epochs;
    if (isVacancy) for (const listener of this.vacancyListeners) listener();
    const versions = new Map(this.known.map(({ id, version }) => [id, Number(version)]));
    for (const store of stores.filter(({ id }) => !versions.has(id))) {
      store.stop('the store is deleted');
      this.opened.delete(store.id);
    }
    await Promise.all(
      stores.filter(({ id, version }) => version < versions.get(id)!).map((each) => each.refresh()),
    );
  }

  async cleanUp(): Promise<void> {
    for (const id of this.opened.keys()) await forgetDeletions(this.query, id, DELETION_KEPT_MS);
  }

  close(): void {
    this.closed = true;
    for (const store of this.opened.values()) store.stop('this node is stopping');
  }

  private async ask(store: number, epoch: number, name: string, request: string): Promise<void> {
    const node = this.view.live.find((each) => each.epoch === epoch);
    if (!node) throw new UnreachableError('its node is not known here');
    const peer = await this.peers.reach(node);
    await peer.ask((number) => ['surrender', number, store, name, request]);
  }
}
