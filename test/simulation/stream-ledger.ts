import assert from 'node:assert/strict';
import type { FieldTable } from '../../src/codec/field-table.js';
import { Message } from '../../src/modules/broker/message/message.js';
import type { QueueHandle } from '../../src/modules/broker/queues/queue-handle.js';
import type { StreamPage, StreamStart } from '../../src/modules/broker/queues/stream/stream-read.js';
import type { Session } from '../../src/modules/broker/sessions/session.js';
import type { Random } from './random.js';

const MAX_BYTES = 6000;
const MAX_AGE_MS = 2000;
/** A segment ends with the message that takes it past 1 KiB, and none has more than this. */
const MAX_SEGMENT_BYTES = 2200;

/** The arguments of each stream. The first keeps everything. */
export const STREAMS: Record<string, FieldTable> = {
  'stream.whole': { 'x-queue-type': 'stream', 'x-stream-max-segment-size-bytes': 1 },
  'stream.sized': { 'x-queue-type': 'stream', 'x-max-length-bytes': MAX_BYTES },
  'stream.aged': { 'x-queue-type': 'stream', 'x-max-age': `${MAX_AGE_MS / 1000}s` },
};

const bodyOf = (serial: number, size: number) => Buffer.alloc(size, `${serial} `);
const isEven = (serial: number) => serial % 2 === 0;

/** All that clients have learnt of one stream, in either simulation. None of it may ever become untrue. */
export class StreamLedger {
  readonly arguments: FieldTable;
  /** The stream has said that all before this offset is on disk. */
  nextOffset = 0;
  private readonly sizes: number[] = [];
  private readonly confirmed = new Set<number>();
  private readonly serials = new Map<number, number>();
  private readonly offsets = new Map<number, number>();
  private readonly times = new Map<number, number>();

  constructor(
    readonly name: string,
    private readonly random: Random,
    /** How far the clocks of two nodes may differ. */
    private readonly skewMs = 0,
  ) {
    this.arguments = STREAMS[name]!;
  }

  /** Gives a message, and the function that notes its confirm. */
  newMessage() {
    const { random } = this;
    const size = random.pick([0, 8, 40, 40, random.below(900)]);
    const serial = this.sizes.push(size);
    const delayMs = random.chance(0.05) ? random.pick([1, 400]) : undefined;
    const headers = { 'x-stream-filter-value': isEven(serial) ? 'even' : 'odd', 'x-deliver-after': delayMs };
    const address = { exchange: '', routingKey: this.name };
    const message = Message.of(address, { messageId: String(serial), headers }, bodyOf(serial, size));
    return { message, address, confirm: () => void this.confirmed.add(serial) };
  }

  /** An offset names one message for good, and a message has one offset. */
  saw(message: Message) {
    const [offset, serial] = [Number(message.header('x-stream-offset')), Number(message.messageId())];
    const place = `${this.name}@${offset}`;
    assert.ok(message.body().equals(bodyOf(serial, this.sizes[serial - 1]!)), `${place} has another body`);
    assert.equal(this.serials.get(offset) ?? serial, serial, `${place} was another message before`);
    assert.equal(this.offsets.get(serial) ?? offset, offset, `${place} has another offset too`);
    this.serials.set(offset, serial);
    this.offsets.set(serial, offset);
    this.nextOffset = Math.max(this.nextOffset, offset + 1);
    return offset;
  }

  /** Starts a consumer at a random place. It checks each delivery, and hands its tag to `received`. */
  async consume(session: Session, received: (tag: number) => void, fail: (error: unknown) => void) {
    const { random, name } = this;
    const start = random.pick(['first', 'last', 'next', '1s', random.below(this.nextOffset + 1)]);
    const filter = random.chance(0.25) ? 'even' : undefined;
    const args = { 'x-stream-offset': start, 'x-stream-filter': filter };
    const lowestOffset = { next: this.nextOffset, last: this.nextOffset - 1 }[start] ?? (Number(start) || 0);
    const request = { queue: name, tag: '', noAck: false, exclusive: false, arguments: args };
    const subscription = await session.consume({ ...request, prefetch: random.pick([1, 3, 50]) });
    const reader = {
      subscription,
      isFiltered: filter !== undefined,
      offset: undefined as number | undefined,
    };
    const check = (message: Message) => {
      const offset = this.saw(message);
      assert.ok(offset >= (reader.offset ?? lowestOffset), `a reader of ${name} goes back to ${offset}`);
      assert.ok(!filter || isEven(this.serials.get(offset)!), `${name}@${offset} passes a filter`);
      if (name === 'stream.whole') {
        const expected =
          reader.offset ?? (start === 'first' ? 0 : typeof start === 'number' ? start : offset);
        for (let skipped = expected; skipped < offset; skipped++)
          assert.ok(filter && !isEven(this.serials.get(skipped) ?? 1), `a reader skips ${name}@${skipped}`);
      }
      reader.offset = offset + 1;
    };
    subscription.start({
      deliver: (tag, message) => {
        try {
          check(message);
          received(tag);
        } catch (error) {
          fail(error);
        }
      },
      cancelled() {},
    });
    return reader;
  }

  /** Reads one page from a random offset or time. `isCurrent` says whether the answer still counts. */
  async probe(handle: QueueHandle, wallMs: () => number, isCurrent: () => boolean) {
    const { random } = this;
    const offset = random.below(this.nextOffset + 1);
    const atMs = random.chance(0.5) && this.skewMs === 0 ? this.times.get(offset) : undefined;
    const page = await this.read(handle, atMs === undefined ? { offset } : { atMs }, wallMs, isCurrent);
    if (!page) return;
    if (atMs === undefined) return assert.equal(page.fromOffset, Math.max(offset, page.firstOffset));
    if (page.fromOffset === page.firstOffset) return;
    const isEarlier = (this.times.get(page.fromOffset - 1) ?? 0) < atMs;
    assert.ok(isEarlier && page.headAtMs === atMs, `a seek in ${this.name} finds ${page.fromOffset}`);
  }

  /** Reads all of a stream that takes no publishes. Resolves with what is not as it has to be in the end. */
  async problems(handle: QueueHandle, wallMs: () => number) {
    const { name } = this;
    const { stream, delayed } = await handle.status();
    if (!stream || delayed > 0) return [`${name} is down, or has delayed messages`];
    let page: StreamPage | undefined;
    do page = await this.read(handle, { offset: page?.resumeOffset ?? 0 }, wallMs, () => true);
    while (page!.resumeOffset < page!.nextOffset);
    if (page!.nextOffset < this.confirmed.size) return [`${name} has fewer offsets than confirms`];
    if (name === 'stream.aged') return page!.firstOffset < page!.nextOffset ? [`${name} is not emptied`] : [];
    if (name === 'stream.whole')
      return [...this.confirmed].flatMap((serial) =>
        this.offsets.has(serial) ? [] : `${name}#${serial} is lost`,
      );
    const leastBytes = stream.firstOffset > 0 ? MAX_BYTES - MAX_SEGMENT_BYTES : 0;
    const fits = stream.sizeBytes <= MAX_BYTES && stream.sizeBytes >= leastBytes;
    return fits ? [] : [`${name} has ${stream.sizeBytes} bytes`];
  }

  private async read(handle: QueueHandle, from: StreamStart, wallMs: () => number, isCurrent: () => boolean) {
    const { name, random } = this;
    const known = this.nextOffset;
    const page = await handle.readStream({ from, maxMessages: 1 + random.below(40), maxBytes: 4000 });
    if (!isCurrent()) return undefined;
    const { firstOffset, nextOffset, fromOffset, resumeOffset, messages } = page;
    assert.ok(nextOffset >= known, `the end of ${name} goes back from ${known} to ${nextOffset}`);
    this.nextOffset = Math.max(this.nextOffset, nextOffset);
    assert.equal(resumeOffset, fromOffset + messages.length, `${name} has a gap before ${resumeOffset}`);
    messages.forEach(({ message, storedAtMs }, index) => {
      assert.equal(this.saw(message), fromOffset + index, `${name} has a gap after ${fromOffset}`);
      this.times.set(fromOffset + index, storedAtMs);
    });
    const droppedAgeMs = wallMs() - (this.times.get(firstOffset - 1) ?? 0);
    const isEarly = name === 'stream.aged' && droppedAgeMs + this.skewMs + 1 < MAX_AGE_MS;
    assert.ok(!isEarly && (name !== 'stream.whole' || firstOffset === 0), `${name} drops too much`);
    return page;
  }
}
