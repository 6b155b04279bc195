import assert from 'node:assert/strict';
import { Broker } from '../../src/modules/broker/broker.js';
import { LocalNode } from '../../src/modules/broker/local/local-node.js';
import type { AccessControl } from '../../src/modules/broker/ports/access-control.js';
import type { QueueIdentity, StoredMessage } from '../../src/modules/broker/ports/message-store.js';
import { holdsMessages } from '../../src/modules/broker/queues/queue-storage.js';
import { withoutWrites } from '../../src/modules/storage/messages/disk/disk-views.js';
import { FileMessageStore, storeContext } from '../../src/modules/storage/messages/file-message-store.js';
import { recover } from '../../src/modules/storage/messages/recovery/recover.js';
import { Repository } from '../../src/modules/storage/messages/repository.js';
import type { StoreLimits } from '../../src/modules/storage/messages/store-context.js';
import { CheckedStore } from './checked-store.js';
import { Clients, type Scene } from './clients.js';
import { GroupClients, GroupLedger } from './groups.js';
import { History, keyOf, rowOf, type Rows } from './history.js';
import { JobUsers } from './job-users.js';
import { auditJobs, type FoundRecord, isJobQueue, JobClients } from './jobs.js';
import { FAMILIES, type Family, Ledger } from './ledger.js';
import { MemoryTopologyStore } from './memory-topology-store.js';
import { Random } from './random.js';
import { SCHEDULED_QUEUE, ScheduleClients, ScheduleLedger } from './schedules.js';
import { SimulatedClock } from './simulated-clock.js';
import { SimulatedDisk } from './simulated-disk.js';
import { StreamLedger, STREAMS } from './stream-ledger.js';
import { StreamClients } from './streams.js';
import { fileError, sizeOf, Volume } from './volume.js';

const LIVES_PER_SEED = 25;
const EXPECTED_LOGS =
  /torn write|unfinished write|is rebuilt|ENOSPC|EIO|written again|journal cannot be written|which retention dropped first|was moved from offset/;

const AMBUSHES = [
  /^rename/,
  /^remove .queues.*data$/,
  /^remove .queues.*acks$/,
  /^write .queues.*(data|acks)$/,
  /^remove .journal/,
];

export const newTally = () => ({
  cuts: 0,
  kills: 0,
  inRecovery: 0,
  stops: 0,
  fullDisks: 0,
  failedSyncs: 0,
  publishes: 0,
  streamed: 0,
  seeks: 0,
  missed: 0,
  simulatedMs: 0,
});
type Tally = ReturnType<typeof newTally>;

/** Runs one seed, and adds what happened to `tally`. */
export async function simulate(seed: number, tally = newTally()) {
  const simulation = new Simulation(seed, new Random(seed), tally);
  let life = 1;
  try {
    for (; life <= LIVES_PER_SEED; life++) await simulation.live(life === LIVES_PER_SEED);
  } catch (cause) {
    throw new Error(`Seed ${seed} fails in life ${life}: ${(cause as Error).stack}`);
  }
  tally.publishes += simulation.ledger.lastSerial;
  tally.simulatedMs += simulation.clock.nowMs;
  return tally;
}

/** The journal and the reads that are under way end by themselves, a little later. */
function assertHoldsNoMessages({ context: { memory } }: Broker) {
  const held = { ...memory.byHolder(), journal: 0, reading: 0 };
  assert.deepEqual(
    Object.entries(held).filter(([, bytes]) => bytes !== 0),
    [],
    'the account is not back at zero',
  );
}

/** A machine on which one broker process after another starts, serves clients, and dies. */
class Simulation {
  readonly ledger = new Ledger();
  clock = new SimulatedClock();
  private readonly volume = new Volume();
  private readonly topologyStore = new MemoryTopologyStore();
  private readonly history = new History();
  private readonly families: Family[];
  private readonly limits: StoreLimits;
  private readonly ackShare: number;
  private readonly schedules: ScheduleLedger | undefined;
  private readonly groups: GroupLedger | undefined;
  private readonly jobs: JobUsers | undefined;
  private readonly streams: StreamLedger[];
  private failure: unknown;
  private wasKilled = false;

  constructor(
    seed: number,
    private readonly random: Random,
    private readonly tally: Tally,
  ) {
    // Few queues make deep ones, so most seeds take few.
    const share = random.pick([0, 0.15, 0.3, 1]);
    this.families = [...new Set([random.pick(FAMILIES), ...FAMILIES.filter(() => random.chance(share))])];
    this.ackShare = random.pick([0.3, 0.6, 0.9]);
    this.schedules = random.chance(0.3) ? new ScheduleLedger(random) : undefined;
    this.groups = seed % 3 === 0 ? new GroupLedger(seed % 9 === 0 ? undefined : 1100, tally) : undefined;
    this.jobs = random.chance(0.3) ? new JobUsers(random, random.pick([undefined, 2000])) : undefined;
    this.streams = Object.keys(STREAMS).flatMap((name, index) =>
      seed % 4 === index ? new StreamLedger(name, random) : [],
    );
    this.limits = {
      journalBytes: random.pick([300, 1000, 3000]),
      // Only a longer run outgrows its first lists, and so uses the memory that another gave back.
      runMessages: seed % 3 === 1 ? 32 : 4,
      journalFreedBytes: random.pick([500, 5000]),
      journalPaddingBytes: random.pick([0, 2048]),
      idleCheckpointBytes: 200,
      segmentBytes: random.pick([400, 1500, 5000]),
      compactionRecords: random.pick([2, 10]),
      stepBytes: random.pick([128, 1024]),
      earlySyncBytes: seed % 7 < 3 ? 200 : 2000,
      indexSpacingBytes: random.pick([100, 500]),
      statLineSegments: 1 + (seed % 5),
      minFreeBytes: 0,
    };
  }

  /** The last life meets no fault, and ends by taking every message. */
  async live(isLast: boolean) {
    const { random, volume, tally, history } = this;
    const clock = (this.clock = new SimulatedClock(this.clock.nowMs + random.pick([1, 1, 100, 2000])));
    const disk = new SimulatedDisk(volume, { clock, random });
    if (!isLast) disk.operationsLeft = random.below(random.pick([40, 120, 300, 300, 600]));
    if (!isLast && random.chance(0.5))
      [disk.ambush, disk.operationsLeft] = [random.pick(AMBUSHES), random.below(900)];
    // What a kill leaves in the cache is most at risk when recovery deletes a file.
    if (!isLast && this.wasKilled && random.chance(0.4)) disk.ambush = /^remove .queues/;
    // Without publishes nobody waits for a sync, so acks stay unsynced for long.
    const publishing = random.pick([1, 1, 1, 0.03]);
    volume.capacityBytes = Infinity;
    let [wasFull, opened, stopping] = [false, false, false];
    const alive = () => !disk.dead && this.clock === clock;
    const fail = (error: unknown) => {
      if (alive()) this.failure ??= error;
    };
    const diskIsFull = () => volume.capacityBytes < Infinity;
    const note = (line: string) => EXPECTED_LOGS.test(line) || fail(new Error(`the log says: ${line}`));
    const log = { log: note, warn: note, error: note };
    const files = new FileMessageStore({ dataDir: '/', disk, clock, log, limits: this.limits });
    const recovered = (queues: readonly QueueIdentity[]) => this.audit(queues);
    const messageStore = new CheckedStore(files, { history, recovered, fail, alive, diskIsFull });
    this.topologyStore.write = (change) =>
      disk.perform(() => {
        if (volume.freeBytes === 0) throw fileError('ENOSPC', 'meta.db');
        change();
      });
    const limits = { messageMemoryBytes: random.pick([1, 16_000, 800_000]) };
    const { topologyStore, ledger, families } = this;
    const broker = new Broker({
      clock,
      log,
      limits,
      node: new LocalNode(topologyStore, messageStore),
      access: {} as AccessControl,
    });

    const serve = async () => {
      await broker.open();
      opened = true;
      files.checkInvariants();
      const storedIn = (queue: string) => {
        const id = broker.topology.vhost('/').queues.get(queue)?.definition.id;
        const rows = [...history.current.values()];
        return rows.filter((row) => row.queueId === id && holdsMessages(row.series)).map((row) => row.serial);
      };
      const troubled = () => wasFull || disk.syncFailed;
      const scene: Scene = {
        random,
        clock,
        ledger,
        families,
        storedIn,
        alive,
        troubled,
        stopping: () => stopping,
        fail,
      };
      const clients = new Clients(broker, scene);
      const schedules = this.schedules && new ScheduleClients(broker, this.schedules, scene);
      await schedules?.start();
      const jobs = this.jobs && new JobClients(broker, this.jobs, scene);
      await jobs?.start();
      const groups = this.groups && new GroupClients(broker, scene, this.groups, history);
      await groups?.start();
      const streams = this.streams.length > 0 ? new StreamClients(broker, this.streams, scene) : undefined;
      await streams?.start();
      for (const family of families) await clients.declare(family);
      const steps = isLast ? 50 : random.pick([0, 10, 1000, 1000, 1000, 1000]);
      for (let step = 0; step < steps && !broker.failure; step++) {
        this.act(clients, publishing).catch(fail);
        schedules?.act().catch(fail);
        jobs?.act().catch(fail);
        groups?.act().catch(fail);
        streams?.act().catch(fail);
        for (const { handle } of broker.topology.vhost('/').queues.values()) handle.checkInvariants?.();
        if (random.chance(0.5))
          await clock.sleep(random.chance(0.015) ? random.below(2500) : random.below(4));
        files.checkInvariants();
        if (isLast) continue;
        if (random.chance(0.0005)) disk.failNextSync = true;
        if (diskIsFull() && random.chance(0.04)) volume.capacityBytes = Infinity;
        if (!random.chance(0.004)) continue;
        volume.capacityBytes = sizeOf(volume.root) + random.below(1500);
        for (const id of messageStore.destroying) history.halfDeleted.add(id);
        wasFull = true;
      }
      const rowsIn = (name: string) => {
        const { id } = broker.topology.vhost('/').queue(name).definition;
        return [...history.current.values()].filter(({ queueId }) => queueId === id).length;
      };
      if (isLast && !broker.failure) await schedules?.finish(() => rowsIn(SCHEDULED_QUEUE));
      if (isLast && !broker.failure) await groups?.drain();
      if (isLast && !broker.failure) tally.streamed += (await streams?.finish()) ?? 0;
      if (isLast && !broker.failure) await jobs?.finish(rowsIn);
      if (broker.failure) assert.equal(await files.synced(), false, 'it confirms after a failed sync');
      else if (isLast) await this.drain(clients);
      if (isLast && !broker.failure) assertHoldsNoMessages(broker);
      await broker.quiesce();
      stopping = true;
      await broker.close();
      assertHoldsNoMessages(broker);
      if (!troubled()) history.whenSynced()();
      if (isLast) assert.equal(sizeOf(volume.find('/journal')), 0, 'a clean stop leaves a journal');
    };
    await clock.run(serve(), () => disk.dead || this.failure !== undefined);
    if (this.failure) throw this.failure;

    const powerFails = random.chance(0.6);
    tally[powerFails ? 'cuts' : disk.dead ? 'kills' : 'stops']++;
    tally.inRecovery += Number(!opened);
    tally.fullDisks += Number(wasFull);
    tally.failedSyncs += Number(disk.syncFailed);
    this.wasKilled = disk.dead && !powerFails;
    disk.operationsLeft = -1;
    if (powerFails) volume.root.cut(random);
  }

  private async act(clients: Clients, publishing: number) {
    const { random } = this;
    const family = random.pick(this.families);
    const queue = family.deadQueue && random.chance(0.3) ? family.deadQueue : family.name;
    const outcome = random.chance(this.ackShare)
      ? 'ack'
      : random.pick(['requeue', 'requeue', 'discard'] as const);
    const actions: Array<[number, () => unknown]> = [
      [60 * publishing, () => clients.publish(family)],
      [90, () => clients.settle(random.below(clients.held.length), outcome)],
      [10, () => clients.consume(family, queue, 1 + random.below(12))],
      [6, () => clients.cancel(queue)],
      [4 * publishing, () => clients.transact()],
      [6 * publishing, () => clients.resend()],
      [4, () => clients.redrive(family)],
      [4, () => clients.operate(family, random.pick(['delete', 'cancel', 'release'] as const))],
      [1, () => clients.abandon()],
      [8, () => clients.count(queue)],
      [6, () => clients.declare(family)],
      [0.8, () => clients.purge(family)],
      [0.5, () => clients.delete(family)],
    ];
    let draw = random.fraction() * actions.reduce((sum, [weight]) => sum + weight, 0);
    await actions.find(([weight]) => (draw -= weight) < 0)![1]();
  }

  /** Everything that is still owed must reach a consumer, and then leave the disk. */
  private async drain(clients: Clients) {
    for (let quietRounds = 0; quietRounds < 12; quietRounds++) {
      for (const family of this.families) {
        await clients.declare(family);
        for (const queue of [family.name, family.deadQueue ?? '']) await clients.consume(family, queue, 0);
      }
      await this.clock.sleep(1000);
      if (clients.held.length > 0) quietRounds = 0;
      while (clients.held.length > 0) clients.settle(0, 'ack');
    }
    const owed = [...this.ledger.copies].filter(([, copy]) => copy.confirmed && copy.ending === 'no');
    const undelivered = owed.map(([name]) => name);
    assert.deepEqual({ undelivered, waiting: clients.waiting }, { undelivered: [], waiting: 0 });
    assert.deepEqual([...this.history.current.values()], []);
    assert.ok(
      sizeOf(this.volume.find('/queues')) < 100 * 2 * this.families.length,
      'drained queues take space',
    );
  }

  /** Reads the files with a second recovery, which leaves the caches of the real store cold. */
  private async audit(queues: readonly QueueIdentity[]) {
    const ignore = () => undefined;
    const disk = withoutWrites(new SimulatedDisk(this.volume), ignore);
    const log = { log: ignore, warn: ignore, error: (line: string) => assert.fail(line) };
    const context = storeContext({
      dataDir: '/',
      disk,
      clock: new SimulatedClock(),
      log,
      limits: { journalBytes: 100 },
    });
    const repository = new Repository(context, { filled: ignore, congested: ignore, failed: ignore });
    await recover(repository, queues, true);
    const [rows, copies, halfDeleted] = [new Map() as Rows, [] as string[], [] as Family[]];
    const ofJobs: FoundRecord[] = [];
    const scheduled: Array<[number, StoredMessage]> = [];
    for (const queue of queues) {
      const family = FAMILIES.find(({ name, deadQueue }) => queue.name === name || queue.name === deadQueue)!;
      if (this.history.halfDeleted.has(queue.id)) halfDeleted.push(family);
      for (const [number, series] of repository.folders.get(queue.id)?.allSeries ?? []) {
        const limit = { messages: 1000, bytes: 2 ** 20 };
        for (
          let page = await series.read(0, limit);
          page.length > 0;
          page = await series.read(page.at(-1)!.id, limit)
        ) {
          for (const stored of page) {
            const row = rowOf(queue.id, number, stored);
            rows.set(keyOf(queue.id, number, stored.id), row);
            if (GroupLedger.owns(queue.name) || queue.name in STREAMS) continue;
            if (queue.name === SCHEDULED_QUEUE) scheduled.push([number, stored]);
            else if (isJobQueue(queue.name)) ofJobs.push([queue.name, number, stored]);
            else if (holdsMessages(number)) copies.push(`${family.name}#${row.serial}`);
          }
        }
      }
    }
    this.history.resume(rows);
    this.schedules?.audit(scheduled);
    if (this.jobs) auditJobs(this.jobs, ofJobs);
    this.ledger.audit(copies, halfDeleted);
  }
}
