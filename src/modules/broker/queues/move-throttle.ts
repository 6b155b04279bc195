import type { Timer } from '../../../common/clock.js';
import type { BrokerContext } from '../context.js';
import { KIB } from '../limits.js';
import type { Message } from '../message/message.js';

/** The account announces no change, so a queue that waits looks at it this often. */
const CHECK_MS = 100;
/** This is the pace at which a queue moves messages for a waiting consumer, while the disk takes nothing. */
const SLOW_BYTES_PER_MS = KIB;

/**
 * Keeps a queue's own moves (dead letters, retries, delays that end, redrives) to the pace of the disk.
 * The store holds in memory what it has not written, so a backlog that moves at once would fill that.
 */
export class MoveThrottle {
  /** While it is set, the queue starts no further moves, and delivers nothing. */
  wait: Promise<void> | undefined = undefined;
  private endWait: (() => void) | undefined = undefined;
  private isAwaited = false;
  /** The last wait was cut short for a consumer, so the next move goes ahead. */
  private hasPass = false;

  constructor(
    private readonly context: Pick<BrokerContext, 'clock' | 'flow' | 'memory'>,
    private readonly resumed: () => void,
  ) {}

  /** It waits for a disk or a database that may not catch up until messages are removed. */
  get isStuck(): boolean {
    const { flow, memory } = this.context;
    const isFull = flow.alarms.has('disk') || flow.alarms.has('database') || memory.journalIsOverdrawn;
    return this.wait !== undefined && isFull;
  }

  moved(message: Message): void {
    const { flow, memory } = this.context;
    this.hasPass = false;
    if (this.wait || (!memory.journalIsOverdrawn && flow.admitsMove(this, message.size))) return;
    this.beginWait(message.size);
  }

  /** Says whether messages may be read from disk to be moved. If not, `wait` is set. Thousands of queues may ask at once. */
  admitsRead(bytes: number): boolean {
    const { flow, memory } = this.context;
    const isHeld = memory.journalIsOverdrawn || (flow.congested && bytes > memory.smallReadBytes);
    if (isHeld && !this.wait && !this.hasPass) this.beginWait(bytes);
    return !this.wait;
  }

  /** A consumer is kept waiting. Only consumers can free a full disk, so there the wait is cut short. */
  hurry(): void {
    this.isAwaited = true;
  }

  close(): void {
    this.endWait?.();
  }

  private get isBehind(): boolean {
    return this.context.flow.congested || this.context.memory.journalIsOverdrawn;
  }

  private beginWait(bytes: number): void {
    const { clock, flow, memory } = this.context;
    const passAtMs = clock.monotonicMs() + bytes / SLOW_BYTES_PER_MS;
    let timer: Timer | undefined;
    let withdraw: (() => void) | undefined;
    this.isAwaited = false;
    this.wait = new Promise<void>((resolve) => {
      const look = (): void => {
        const isFull = flow.alarms.has('disk') || memory.journalIsOverdrawn;
        this.hasPass = isFull && this.isAwaited && clock.monotonicMs() >= passAtMs;
        if (this.hasPass || !this.isBehind) resolve();
        else timer = clock.setTimer(CHECK_MS, look);
      };
      const changed = (): void => {
        if (this.isBehind) withdraw = flow.onChange(changed);
        else resolve();
      };
      this.endWait = resolve;
      timer = clock.setTimer(CHECK_MS, look);
      withdraw = flow.onChange(changed);
    }).then(() => {
      timer?.cancel();
      withdraw?.();
      this.wait = undefined;
      this.resumed();
    });
  }
}
