import { type JobUser, JobUsers } from '../../../simulation/job-users.js';
import { Client } from './client.js';
import type { Host } from './host.js';
import { type Family, isReplicated, type Ledger } from './ledger.js';
import { Limits } from './limits.js';
import type { Scene } from './scene.js';
import { Schedules } from './schedules.js';
import { Streams } from './streams.js';

const MAX_WAITING = 20;
const MAX_TEMPORARY_QUEUES = 3;

export const queuesOf = ({ name, deadQueue }: Family) => (deadQueue ? [name, deadQueue] : [name]);

/** The applications that use the cluster, with one connection to each node. */
export class Traffic {
  readonly jobs: JobUsers;
  readonly schedules = new Schedules();
  readonly streams: Streams;
  readonly limits = new Limits();
  private readonly clients = new Map<Host, Client>();
  private temporaryQueues = 0;

  constructor(
    private readonly scene: Scene,
    private readonly ledger: Ledger,
  ) {
    this.jobs = new JobUsers(scene.random);
    this.streams = new Streams(scene);
  }

  get open() {
    return [...this.clients.values()].filter(({ isOpen }) => isOpen);
  }

  /** Runs `action` in the node's process, so a paused node takes it when it wakes. */
  on(host: Host, action: (client: Client) => unknown) {
    host.process.defer(() => {
      const { broker } = host;
      if (!broker) return;
      if (!this.clients.get(host)?.isOpen)
        this.clients.set(host, new Client(host, broker, this.scene, this.ledger));
      Promise.resolve(action(this.clients.get(host)!)).catch(this.scene.loop.fail);
    });
  }

  /** Clients go to a node that takes connections, which may be a paused one. */
  someHost(hosts: readonly Host[]) {
    const { random } = this.scene;
    return random.pick(hosts.filter(({ broker }) => broker)) ?? random.pick(hosts);
  }

  act(host: Host) {
    const { random } = this.scene;
    const family = random.pick(this.ledger.families);
    const queue = random.pick(queuesOf(family));
    const replicated = this.ledger.families.filter((each) => isReplicated(each) && !each.mayMiss);
    const sought = this.ledger.families.find(({ seeks }) => seeks);
    // The order of a key cannot be checked while an ack's outcome is unknown.
    const sources = replicated.filter(({ keyed }) => !keyed);
    const actions: Array<[number, (client: Client) => unknown]> = [
      [50, (client) => this.publish(client)],
      [20, (client) => client.consume(family, queue)],
      [8, (client) => client.cancel(random.pick([...client.consumers.keys()]))],
      [3, (client) => client.get(family, queue)],
      [1, (client) => client.declare(family)],
      [
        8,
        (client) => client.transact(random.pick(sources), [random.pick(replicated), random.pick(replicated)]),
      ],
      [4, (client) => this.useTemporaryQueue(client)],
      [20, (client) => this.useJobs(client, (user) => this.jobs.act(user))],
      [5, (client) => this.schedules.act(client, random.fraction())],
      [sought ? 20 : 0, (client) => client.seek(sought!)],
      [20, (client) => this.streams.act(client)],
      [2, (client) => this.limits.act(client)],
      [1, (client) => client.close()],
    ];
    let draw = random.fraction() * actions.reduce((sum, [weight]) => sum + weight, 0);
    const [, action] = actions.find(([weight]) => (draw -= weight) < 0)!;
    this.on(host, (client) => client.waiting.size < MAX_WAITING && action(client));
  }

  useJobs(client: Client, action: (user: JobUser) => unknown) {
    return client.use('jobs', (connection, session) =>
      action({ connection, session, alive: () => client.isOpen }),
    );
  }

  publish(client: Client) {
    const { random, loop } = this.scene;
    const { families, inUse } = this.ledger;
    const family = random.pick([...families, ...inUse.keys()]);
    const targets = family.fanOut && random.chance(0.5) ? families.filter(({ fanOut }) => fanOut) : [family];
    for (let left = random.pick([1, 1, 2, 4]); left > 0; left--) client.publish(targets).catch(loop.fail);
  }

  private async useTemporaryQueue(client: Client) {
    if (this.ledger.inUse.size >= MAX_TEMPORARY_QUEUES) return;
    const autoDelete = this.scene.random.chance(0.5);
    const name = `temporary.${autoDelete ? 'auto' : 'expiring'}.${++this.temporaryQueues}`;
    const transient = this.scene.random.chance(0.3);
    const family = { name, autoDelete, transient, arguments: autoDelete ? {} : { 'x-expires': 2000 } };
    if (await client.declare(family)) await client.consume(family, name);
  }
}
