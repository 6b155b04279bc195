import pLimit from 'p-limit';
import type { Timer } from '../../common/clock.js';
import { errorMessage } from '../../common/error-message.js';
import { forEachInSlices } from '../../common/slices.js';
import { repeat } from '../../common/timers.js';
import type { Broker } from '../broker/broker.js';
import type { SharedNames } from '../broker/ports/shared-store.js';
import { quote } from '../broker/quote.js';
import type { VirtualHost } from '../broker/topology/virtual-host.js';
import { Shovel } from './shovel.js';
import { SHOVEL_COMPONENT } from './shovel-status.js';

/** This is how soon a node takes over the shovels of one that has left. */
const CHECK_MS = 1000;
const STARTED_AT_ONCE = 20;

/** Keeps the shovels that this node runs in one virtual host up with the parameters. A shovel runs where its name is held. */
export class VhostShovels {
  readonly running = new Map<string, Shovel>();
  private names: SharedNames | undefined = undefined;
  private readonly inTurn = pLimit(1);
  private readonly checks: Timer;
  private closed = false;
  private problem: string | undefined = undefined;

  constructor(
    private readonly vhost: VirtualHost,
    private readonly broker: Broker,
    private readonly node: string,
  ) {
    this.checks = repeat(broker.context.clock, CHECK_MS, () => this.update());
  }

  update(): void {
    if (this.inTurn.pendingCount > 0) return;
    this.inTurn(() => this.follow()).catch((error: unknown) => {
      if (this.closed || errorMessage(error) === this.problem) return;
      this.problem = errorMessage(error);
      this.broker.context.log.warn(
        `Cannot start the shovels of vhost ${quote(this.vhost.name)} yet: ${this.problem}`,
      );
    });
  }

  /** Resolves with whether this node runs it. */
  restart(name: string): Promise<boolean> {
    return this.inTurn(async () => {
      const shovel = this.running.get(name);
      if (shovel) await this.replace(name, shovel);
      return shovel !== undefined;
    });
  }

  /** It does not wait for its turn, as that may be waiting for a database that is away. */
  async close(): Promise<void> {
    this.closed = true;
    this.checks.cancel();
    await Promise.all([...this.running.values()].map((shovel) => shovel.stop()));
  }

  private async follow(): Promise<void> {
    const { running } = this;
    const { parameters } = this.vhost;
    const outdated = [...running].filter(
      ([name, { parameter }]) => parameters.find(SHOVEL_COMPONENT, name) !== parameter,
    );
    await Promise.all(outdated.map(([name, shovel]) => this.replace(name, shovel)));
    const absent = parameters.all(SHOVEL_COMPONENT).flatMap(({ name }) => (running.has(name) ? [] : name));
    if (absent.length === 0 || this.closed) return;
    if (!this.names) {
      this.names = await this.broker.stores.openNames(this.vhost.name, 'shovels');
      this.names.addHolder({ keeps: (name) => running.has(name), surrender: async () => undefined });
    }
    const { names } = this;
    await forEachInSlices(chunksOf(absent), (some) =>
      names.holdingFree(some, async (name) => this.start(name)),
    );
  }

  /** The name stays held throughout, so that no other node starts the shovel before it has stopped here. */
  private async replace(name: string, shovel: Shovel): Promise<void> {
    await shovel.stop();
    this.running.delete(name);
    this.start(name);
    this.names!.review(name);
  }

  private start(name: string): void {
    const parameter = this.vhost.parameters.find(SHOVEL_COMPONENT, name);
    if (parameter && !this.closed) this.running.set(name, new Shovel(parameter, this.broker, this.node));
  }
}

function* chunksOf(names: readonly string[]): Generator<string[]> {
  for (let first = 0; first < names.length; first += STARTED_AT_ONCE)
    yield names.slice(first, first + STARTED_AT_ONCE);
}
