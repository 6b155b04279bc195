import 'reflect-metadata';
import assert from 'node:assert/strict';
import { Random } from '../../../simulation/random.js';
import type { Client } from './client.js';
import { SimulatedDatabase } from './database.js';
import { Faults } from './faults.js';
import { Host } from './host.js';
import { TRIGGERS, WITHOUT_FENCE } from './instruments.js';
import { FAMILIES, Ledger } from './ledger.js';
import { Recovery } from './recovery.js';
import { replaceRuntime } from './runtime.js';
import { Scene } from './scene.js';
import { Traffic } from './traffic.js';

const ROUNDS_PER_SEED = 2;
const FAULTS_PER_ROUND = 50;
/** The round ends at most this long after its last fault has begun. */
const LAST_FAULT_MS = 6000;
/** No fault lasts this long, unless a node that was told to stop does not. */
const FAULT_LIMIT_MS = 180_000;

export interface Options {
  /** The Unix socket of a PostgreSQL that has the settings in `run.mjs`, and nothing else to do. */
  readonly socket: string;
  readonly withoutFence?: boolean;
  /** The kinds of fault that it takes, if not all. */
  readonly only?: readonly string[];
  readonly traces?: boolean;
}

/** Runs one seed, and resolves with what happened. */
export async function simulate(seed: number, options: Options) {
  const scene = new Scene(seed, options.traces ? console.log : undefined);
  const { loop, network, tally, trace } = scene;
  const simulation = new Simulation(scene, options);
  const database = await SimulatedDatabase.create(options.socket, scene, simulation);
  const restoreRuntime = replaceRuntime(loop, network, new Random(-seed));
  process.on('unhandledRejection', loop.fail).on('uncaughtException', loop.fail);
  try {
    await loop.run(simulation.run(database));
  } catch (cause) {
    throw new Error(`Seed ${seed} fails at ${loop.nowMs / 1000} s: ${(cause as Error).stack}`);
  } finally {
    process.off('unhandledRejection', loop.fail).off('uncaughtException', loop.fail);
    restoreRuntime();
    database.lockstep.close();
  }
  tally.simulatedMs = loop.nowMs;
  const { kinds, slowestRecoveryMs } = simulation;
  return { tally, kinds, slowestRecoveryMs, digest: trace.digest() };
}

/** A cluster that meets rounds of overlapping faults, and has to recover after each. */
class Simulation {
  readonly hosts: Host[];
  readonly kinds: Record<string, number> = {};
  slowestRecoveryMs = 0;
  private readonly ledger: Ledger;
  private readonly traffic: Traffic;

  constructor(
    private readonly scene: Scene,
    private readonly options: Options,
  ) {
    const { random } = scene;
    this.hosts = ['a', 'b', 'c', 'd', 'e']
      .slice(0, random.pick([3, 3, 4, 5]))
      .map((name) => new Host(scene, name));
    this.ledger = new Ledger(FAMILIES.filter(({ name }) => name === 'keyed' || random.chance(0.5)));
    this.traffic = new Traffic(scene, this.ledger);
  }

  epochOf(name: string) {
    return this.hosts.find((host) => host.name === name)!.epoch;
  }

  reported([event, subject, writer, owner]: string[]) {
    this.scene.trace.note('database', `${event} ${subject}`);
    assert.ok(
      event !== 'usurped',
      `the queue ${subject} has two owners that write: leases ${writer} and ${owner}`,
    );
    if (event === 'orphaned') return this.ledger.queueOrphaned(subject!);
    if (event === 'deleted') return this.ledger.queueDeleted(subject!);
    this.ledger.leaseEnded(Number(subject));
    this.scene.tally.leasesEnded++;
  }

  async run(database: SimulatedDatabase) {
    const { scene, hosts, traffic, ledger } = this;
    for (const host of hosts) host.start();
    await this.until('the nodes start', () => hosts.every(({ broker }) => broker));
    await database.lockstep.query(TRIGGERS + (this.options.withoutFence ? WITHOUT_FENCE : ''));
    let declared = 0;
    for (const family of ledger.families)
      traffic.on(hosts[0]!, async (client) => (await client.declare(family)) && declared++);
    await this.until('the queues are declared', () => declared === ledger.families.length);
    let isScheduled = false;
    traffic.on(hosts[0]!, (client) => traffic.schedules.start(client).then(() => (isScheduled = true)));
    await this.until('the schedules are declared', () => isScheduled);

    let hasJobQueues = false;
    traffic.on(
      hosts[0]!,
      async (client) => (hasJobQueues = await traffic.useJobs(client, (user) => traffic.jobs.declare(user))),
    );
    await this.until('the queues of jobs are declared', () => hasJobQueues);

    let hasStreams = false;
    traffic.on(hosts[0]!, (client) => traffic.streams.start(client).then(() => (hasStreams = true)));
    await this.until('the streams are declared', () => hasStreams);
    let isLimited = false;
    traffic.on(hosts[0]!, (client) => traffic.limits.start(client).then(() => (isLimited = true)));
    await this.until('the limits are reached', () => isLimited);

    const faults = new Faults(scene, hosts, database, traffic, ledger);
    for (let round = 0; round < ROUNDS_PER_SEED; round++) {
      await this.disturb(faults);
      const recoveryMs = await new Recovery(scene, hosts, database, traffic, ledger).await();
      this.slowestRecoveryMs = Math.max(this.slowestRecoveryMs, recoveryMs);
      await this.checkSchedules();
      await this.checkLimits();
      await this.finishJobs();
      await this.checkStreams();
    }
  }

  private async checkStreams() {
    const { traffic, hosts, scene } = this;
    for (const startMs = scene.loop.nowMs; ; await scene.loop.sleep(1000)) {
      let problems: string[] | undefined;
      traffic.on(hosts[0]!, async (client) => (problems = await traffic.streams.problems(client)));
      await this.until('the streams are read', () => problems !== undefined);
      if (problems!.length === 0) return;
      assert.ok(scene.loop.nowMs - startMs < FAULT_LIMIT_MS, problems!.join('; '));
    }
  }

  private async finishJobs() {
    const { traffic, hosts } = this;
    let [isDone, isWorking] = [false, false];
    const work = async (client: Client) => {
      if (isWorking) return;
      isWorking = true;
      await traffic.useJobs(client, async (user) => (isDone = await traffic.jobs.finish(user)));
      isWorking = false;
    };
    await this.until('every job has ended', () => isDone || (traffic.on(hosts[0]!, work), false));
  }

  private async checkSchedules() {
    const { traffic, hosts } = this;
    let isCurrent = false;
    const check = async (client: Client) => (await traffic.schedules.check(client)) && (isCurrent = true);
    await this.until('every tick has come', () => isCurrent || (traffic.on(hosts[0]!, check), false));
  }

  private async checkLimits() {
    const { traffic, hosts } = this;
    let isServed = false;
    const check = async (client: Client) => (await traffic.limits.check(client)) && (isServed = true);
    await this.until('a new key is served', () => isServed || (traffic.on(hosts[0]!, check), false));
  }

  private async disturb(faults: Faults) {
    const { scene, hosts, traffic, kinds } = this;
    const { random, loop, tally } = scene;
    // With every kind at once the cluster would be down for most of the time, so a round takes a few.
    const all = Object.entries(faults.kinds).filter(([name]) => this.options.only?.includes(name) ?? true);
    assert.equal(
      all.length,
      this.options.only?.length ?? all.length,
      `the kinds are ${Object.keys(faults.kinds).join()}`,
    );
    const chosen = [random.pick(all), random.pick(all), ...all.filter(() => random.chance(0.25))];
    faults.chooseTargets();
    const gapMs = random.pick([300, 600, 1500]);
    let [active, struck, isOver] = [0, 0, false];
    const keepBusy = async () => {
      for (; !isOver; await loop.sleep(random.below(400))) traffic.act(traffic.someHost(hosts));
    };
    keepBusy().catch(loop.fail);

    const inject = async ([name, fault]: (typeof all)[number]) => {
      const overlaps = active++ > 0;
      scene.trace.note('FAULT', name);
      const hasStruck = await fault().finally(() => active--);
      if (!hasStruck) return;
      struck++;
      kinds[name] = (kinds[name] ?? 0) + 1;
      tally.faults++;
      tally.overlapping += Number(overlaps);
    };
    // One that finds nothing to strike is made up for, and those that are still waiting to strike are a surplus.
    while (struck + faults.lasting.size < FAULTS_PER_ROUND) {
      await loop.sleep(random.below(gapMs));
      // A fault does most harm to messages that are on their way.
      traffic.on(traffic.someHost(hosts), (client) => traffic.publish(client));
      await loop.sleep(random.below(5));
      inject(random.pick(chosen)).catch(loop.fail);
    }
    await loop.sleep(random.below(LAST_FAULT_MS));
    await this.until('the faults end', () => (faults.endAll(), active === 0));
    isOver = true;
  }

  private async until(what: string, condition: () => boolean) {
    const { loop } = this.scene;
    for (const startMs = loop.nowMs; !condition(); await loop.sleep(100))
      assert.ok(loop.nowMs - startMs < FAULT_LIMIT_MS, `it waits in vain until ${what}`);
  }
}
