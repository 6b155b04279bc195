import { Message } from '../../../message/message.js';
import type { QueueCore } from '../../queue-core.js';
import { SERIES } from '../../queue-storage.js';

/** Where a consumer group stands. It is stored as JSON, so these names are part of the format. */
export interface Position {
  /** The id of the stream to which `offset` refers. It is empty if there was no stream at the group's start. */
  readonly streamId: string;
  /** The first message that the group has neither copied nor passed over. */
  readonly offset: number;
  /** How many messages retention has dropped before the group got to them. */
  readonly missed: number;
  /** When that last happened, and when the stream was last found to be another, on the wall clock. */
  readonly missedAtMs?: number;
  readonly replacedAtMs?: number;
  /** When the group started anew because its position was lost, on the wall clock. */
  readonly lostAtMs?: number;
}

/** Keeps a group's position as the one message of its series. */
export class PositionRecord {
  /** Each change makes a new object, so a read can tell whether the position has moved since it began. */
  current: Position | undefined = undefined;
  /** Damage to a removal can bring older records back, which go with the next change. */
  private stored: Array<{ id: number; bodySize: number }> = [];

  constructor(private readonly queue: Pick<QueueCore, 'context' | 'storage' | 'atomically'>) {}

  async recover(): Promise<void> {
    const { storage } = this.queue;
    for await (const page of storage.scan(storage.series(SERIES.followPosition, true))) {
      for (const { id, message } of page) this.stored.push({ id, bodySize: message.bodySize });
      this.current = JSON.parse(page.at(-1)!.message.body().toString()) as Position;
    }
  }

  save(position: Position): void {
    const { storage, context } = this.queue;
    const series = storage.series(SERIES.followPosition, true);
    const message = Message.of({ exchange: '', routingKey: '' }, {}, Buffer.from(JSON.stringify(position)));
    const [id, enqueuedAtMs] = [storage.nextId(), context.time.nowMs()];
    this.queue.atomically(() => {
      series.append({ id, message, enqueuedAtMs, dueAtMs: 0, deliveryCount: 0, failedAttempts: 0 });
      for (const old of this.stored) series.remove(old.id, old.bodySize);
    });
    this.stored = [{ id, bodySize: message.bodySize }];
    this.current = position;
  }
}
