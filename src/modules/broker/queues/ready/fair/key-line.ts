import type { Entry } from '../../entry.js';
import type { PagedEntry } from '../../entry-pager.js';
import type { KeyHold } from '../../queue-handle.js';
import type { OrderedById } from '../ordered-by-id.js';
import type { IdQueue } from './id-queue.js';

/** A value of `x-fair-key`, for as long as the queue has a ready or an unsettled message with it. */
export class FairKey {
  /** Its messages that are in a lane. */
  waiting = 0;
  /** Those that wait for an order key. */
  parked = 0;
  /** Those that are unsettled. */
  active = 0;
  /** While this is set, the key's lines get no turn. */
  heldBy: KeyHold | undefined = undefined;
  /** It has a line for each priority in use, and they are chained from here. */
  firstLine: KeyLine | undefined = undefined;

  constructor(readonly name: string) {}

  lineIn(turns: Turns): KeyLine | undefined {
    let line = this.firstLine;
    while (line && line.turns !== turns) line = line.sibling;
    return line;
  }
}

/** A place in the ring of `Turns`. It is alone while it is in none. */
class Turn {
  previous: Turn = this;
  next: Turn = this;
}

/**
 * The order in which the lines of one priority are served. The lines themselves are the links of the ring, which
 * saves an object for each key.
 */
export class Turns {
  /** How many lines take turns, which those of a held key do not. */
  awakeCount = 0;
  /** The messages without a key wait in other lanes, and this is their turn. */
  readonly unkeyed = new Turn();
  private current = this.unkeyed;

  /** The line whose turn it is, or `undefined` in that of the messages without a key. */
  get first(): KeyLine | undefined {
    return this.current === this.unkeyed ? undefined : (this.current as KeyLine);
  }

  /** One round, from the present turn on. */
  *lines(): Generator<KeyLine> {
    let turn = this.current;
    do if (turn !== this.unkeyed) yield turn as KeyLine;
    while ((turn = turn.next) !== this.current);
  }

  /** Puts a line at the end of the round, unless it is in it. */
  add(line: KeyLine): void {
    if (line.next !== line) return;
    line.next = this.current;
    line.previous = this.current.previous;
    line.previous.next = line.next.previous = line;
    this.awakeCount++;
  }

  remove(line: KeyLine): void {
    if (line.next === line) return;
    this.end(line);
    line.previous.next = line.next;
    line.next.previous = line.previous;
    line.previous = line.next = line;
    this.awakeCount--;
  }

  /** If it is this one's turn, the next one's begins. */
  end(turn: Turn): void {
    if (this.current === turn) this.current = turn.next;
  }
}

/** One key's messages of one priority. Those that came back go first, then due retries, and then the rest. */
export class KeyLine extends Turn {
  /** Its oldest id, as a lane that lists its lines by age last noted it. */
  id = 0;
  /** How many messages it has given since it last slept, which tells how far ahead it is worth reading. */
  streak = 0;
  returned: OrderedById<Entry | PagedEntry> | undefined = undefined;
  retries: IdQueue | undefined = undefined;
  sibling: KeyLine | undefined;

  constructor(
    readonly key: FairKey,
    readonly turns: Turns,
    readonly fresh: IdQueue,
  ) {
    super();
    this.sibling = key.firstLine;
    key.firstLine = this;
    if (!key.heldBy) this.wake();
  }

  /** The id of the message that goes next. The line must have one. */
  get firstId(): number {
    return this.returned?.first?.id ?? this.firstQueue.firstId;
  }

  get firstQueue(): IdQueue {
    return this.retries?.length ? this.retries : this.fresh;
  }

  /** It is `Infinity` if the line is empty. */
  get oldestId(): number {
    const { returned, retries, fresh } = this;
    return Math.min(
      returned?.first?.id ?? Infinity,
      retries?.length ? retries.firstId : Infinity,
      fresh.length > 0 ? fresh.firstId : Infinity,
    );
  }

  wake(): void {
    this.turns.add(this);
  }

  sleep(): void {
    this.turns.remove(this);
    this.streak = 0;
  }

  /** Leaves the ring and its key for good. */
  end(): void {
    this.sleep();
    let earlier = this.key.firstLine!;
    if (earlier === this) return void (this.key.firstLine = this.sibling);
    while (earlier.sibling !== this) earlier = earlier.sibling!;
    earlier.sibling = this.sibling;
  }
}
