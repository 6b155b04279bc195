import { Injectable } from '@nestjs/common';
import { Clock, type Timer } from '../../../common/clock.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import { forEachInSlices } from '../../../common/slices.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import {
  DEPTHS,
  emptyReading,
  FINE_TICKS,
  type Reading,
  Series,
  sumOf,
  TICK_MS,
  TICKS_PER_MINUTE,
  TOTALS,
} from './series.js';
import { Vitals } from './vitals.js';

export type Subject = DeclaredQueue | VirtualHost;

export interface Sample {
  readonly atMs: number;
  readonly reading: Reading;
  /** Each figure's change per second since the sample before. */
  readonly rates: Reading;
}

/** A virtual host's figures, which lack the depths of the queues that could not be reached. */
export interface VhostReading extends Reading {
  readonly unreachableQueues: number;
}

export function readingOf({
  ready,
  unsettled,
  delayed,
  retrying,
  following,
  counters,
}: QueueStatus): Reading {
  const lag = following?.lag ?? 0;
  const { published, delivered, acked, redelivered, deadLettered } = counters;
  return { ready, unsettled, delayed, retrying, lag, published, delivered, acked, redelivered, deadLettered };
}

/** A consumer group holds only a window of copies, so it is its lag that grows. */
const backlogOf = ({ ready, lag }: Reading): number => ready + lag;

/** Depth and rates of every queue and virtual host over the last hour. A deleted one's history goes with it. */
@Injectable()
export class History {
  private readonly tracks = new WeakMap<Subject, { series: Series; latest: Reading }>();
  private originMs = 0;
  private tick = 0;
  private timer: Timer | undefined = undefined;
  private closed = false;

  constructor(
    private readonly clock: Clock,
    private readonly current: CurrentBroker,
    private readonly vitals: Vitals,
  ) {}

  start(): void {
    this.originMs = this.clock.monotonicMs();
    this.schedule();
  }

  /**
   * The figures of virtual hosts now, whose totals keep what deleted queues had counted. `each` is called for
   * every queue, without a status if that cannot be reached.
   */
  async read(
    vhosts: readonly VirtualHost[],
    each?: (queue: DeclaredQueue, status: QueueStatus | undefined) => void,
  ): Promise<VhostReading[]> {
    const parts = new Map(
      vhosts.map((vhost) => [
        vhost.name,
        { vhost, totals: this.track(vhost).latest, depths: emptyReading(), unreachableQueues: 0 },
      ]),
    );
    const queues = vhosts.flatMap((vhost) => [...vhost.queues.values()]);
    const missing = new Set(queues);
    await vhosts[0]?.context.coordinator.readStatuses(queues, (queue, status) => {
      const { totals, depths } = parts.get(queue.definition.vhost)!;
      const track = this.track(queue);
      const reading = readingOf(status);
      for (const figure of DEPTHS) depths[figure] += reading[figure];
      for (const figure of TOTALS) totals[figure] += Math.max(reading[figure] - track.latest[figure], 0);
      track.latest = reading;
      missing.delete(queue);
      each?.(queue, status);
    });
    await forEachInSlices(missing, (queue) => {
      const part = parts.get(queue.definition.vhost)!;
      // It may have been deleted meanwhile.
      if (part.vhost.queues.get(queue.name) !== queue) return;
      part.unreachableQueues++;
      each?.(queue, undefined);
    });
    return [...parts.values()].map(({ totals, depths, unreachableQueues }) => ({
      ...sumOf([depths, totals]),
      unreachableQueues,
    }));
  }

  /** Over the last tick. */
  rates(subjects: readonly Subject[]): Reading {
    return this.between(subjects, this.tick - 1, this.tick).rates;
  }

  /** Whether it had delivered any message since it was opened, when it was last read. */
  hasDelivered(queue: DeclaredQueue): boolean {
    return this.track(queue).latest.delivered > 0;
  }

  /** It grew in both halves of the last minute, which a single burst does not. */
  isGrowing(queue: DeclaredQueue, now: Reading): boolean {
    const ago = (ticks: number): number => backlogOf(this.at([queue], this.tick - ticks));
    const halfway = ago(TICKS_PER_MINUTE / 2);
    return backlogOf(now) > halfway && halfway > ago(TICKS_PER_MINUTE);
  }

  samples(subjects: readonly Subject[], ageMs: number): { intervalMs: number; samples: Sample[] } {
    const span = Math.ceil(ageMs / TICK_MS);
    const step = span <= FINE_TICKS ? 1 : TICKS_PER_MINUTE;
    const samples: Sample[] = [];
    const first = Math.floor(Math.max(this.tick - span, 0) / step) * step;
    const known = subjects.reduce((min, each) => Math.min(min, this.track(each).series.firstTick), Infinity);
    for (let from = first; from < this.tick; from += step) {
      const to = Math.min(from + step, this.tick);
      if (to >= known) samples.push(this.between(subjects, from, to));
    }
    return { intervalMs: step * TICK_MS, samples };
  }

  /** The figures as they were last sampled before that time on the wall clock. */
  readingAt(subjects: readonly Subject[], wallMs: number): Reading {
    const { clock } = this;
    const sinceOriginMs = wallMs - clock.wallMs() + clock.monotonicMs() - this.originMs;
    return this.at(subjects, Math.floor(sinceOriginMs / TICK_MS));
  }

  close(): void {
    this.closed = true;
    this.timer?.cancel();
  }

  private between(subjects: readonly Subject[], from: number, to: number): Sample {
    const { clock } = this;
    const [rates, reading] = [this.at(subjects, from), this.at(subjects, to)];
    const seconds = ((to - from) * TICK_MS) / 1000;
    for (const figures of [DEPTHS, TOTALS]) {
      for (const name of figures)
        rates[name] = Math.round((100 * (reading[name] - rates[name])) / seconds) / 100;
    }
    const atMs = clock.wallMs() - clock.monotonicMs() + this.originMs + to * TICK_MS;
    return { atMs: Math.round(atMs), reading, rates };
  }

  private at(subjects: readonly Subject[], tick: number): Reading {
    const readings = subjects.map((subject) => this.track(subject).series.at(tick));
    return readings.length === 1 ? readings[0]! : sumOf(readings);
  }

  private track(subject: Subject): { series: Series; latest: Reading } {
    if (!this.tracks.has(subject)) this.tracks.set(subject, { series: new Series(), latest: emptyReading() });
    return this.tracks.get(subject)!;
  }

  private schedule(): void {
    const { clock } = this;
    const dueMs = this.originMs + (this.tick + 1) * TICK_MS;
    if (!this.closed) this.timer = clock.setTimer(dueMs - clock.monotonicMs(), () => void this.sample());
  }

  private async sample(): Promise<void> {
    const { clock } = this;
    const tick = Math.round((clock.monotonicMs() - this.originMs) / TICK_MS);
    const vhosts = [...(this.current.running?.topology.vhosts.values() ?? [])];
    const readings = await this.read(vhosts, (queue, status) => {
      const { series, latest } = this.track(queue);
      if (status) series.add(tick, latest);
    });
    await forEachInSlices(vhosts.entries(), ([index, vhost]) =>
      this.track(vhost).series.add(tick, readings[index]!),
    );
    this.tick = tick;
    this.vitals.sample();
    this.schedule();
  }
}
