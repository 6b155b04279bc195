import assert from 'node:assert';
import type { Message } from '../../message/message.js';
import type { MessageSeries } from '../../ports/message-store.js';
import { type Entry, fairKeyOf, FIRST_FAIR_LANE } from '../entry.js';
import { SERIES } from '../queue-storage.js';
import type { QueueSettings } from '../settings/queue-settings.js';
import type { FairPriorities } from '../types/queue-traits.js';
import { FairKeys, type FairKeysOwner } from './fair/fair-keys.js';
import { FairLane } from './fair/fair-lane.js';
import type { Lane, LaneFront } from './lane.js';
import type { FifoOwner, SparedEntries } from './paged-fifo.js';
import { PlainLane } from './plain-lane.js';

/** The priorities of a queue type that has `fairPriorities`. */
const [NORMAL, HIGH] = [0, 1];
const MAX_PRIORITY = 255;

type LanesOwner = FifoOwner & FairKeysOwner & { readonly unsettled: { readonly size: number } };

/** The messages of one priority. Retries without a fair key that are due have a level above all others. */
interface Level {
  readonly priority: number;
  plain: PlainLane | undefined;
  keyed: FairLane | undefined;
}

/** A queue's ready messages, in a lane or two for each priority. A lane is made for its first message. */
export class Lanes {
  /** Those without a fair key have the highest priority first, and retries that are due before that. */
  readonly all: Lane[] = [];
  /** This is created for the first message that has a fair key, or the first limit for each key. */
  keys: FairKeys | undefined = undefined;
  private readonly keyedLanes: FairLane[] = [];
  /** The highest priority comes first. */
  private readonly levels: Level[] = [];
  private readonly byPriority: Array<Level | undefined> = [];
  private readonly fair: FairPriorities | undefined;
  private readonly maxPriority: number;
  private highInARow = 0;

  constructor(
    private readonly owner: LanesOwner,
    settings: QueueSettings,
  ) {
    this.fair = settings.type.fairPriorities;
    this.maxPriority = settings.maxPriority;
    for (const number of owner.storage.recoveredSeries) {
      const isKeyed = number >= FIRST_FAIR_LANE && number <= FIRST_FAIR_LANE + MAX_PRIORITY;
      if (number <= SERIES.dueRetries || isKeyed) this.numbered(number);
    }
  }

  get count(): number {
    let count = 0;
    for (const lane of this.all) count += lane.count;
    return count;
  }

  get bodyBytes(): number {
    let bytes = 0;
    for (const lane of this.all) bytes += lane.bodyBytes;
    return bytes;
  }

  /** How many of the messages have a fair key. */
  get keyedCount(): number {
    return this.keyedLanes.reduce((sum, { count }) => sum + count, 0);
  }

  /** How many of the messages belong to no key that a limit is known to hold back. */
  get unheldCount(): number {
    const { keys } = this;
    return keys ? (keys.unkeyed.heldBy ? this.keyedCount : this.count) - keys.heldWaiting : this.count;
  }

  /** The sizes are not kept for each key, so this is their share of the whole. */
  get unheldBytes(): number {
    const { count, unheldCount, bodyBytes } = this;
    return unheldCount === count ? bodyBytes : Math.floor((bodyBytes * unheldCount) / count);
  }

  get isRecovering(): boolean {
    return this.keyedLanes.some(({ isRecovering }) => isRecovering);
  }

  fairKeys(): FairKeys {
    return (this.keys ??= new FairKeys(this.owner, this.owner.unsettled.size));
  }

  /** Finds the keys of the messages that a restart left. The caller must run within `QueueCore.exclusively`. */
  async recover(): Promise<void> {
    for (const lane of this.keyedLanes) await lane.recover();
    this.owner.pump();
  }

  numberFor(message: Message): number {
    const { priority, brokerHeaderBits } = message.summary;
    const level = this.fair
      ? priority >= this.fair.highFrom
        ? HIGH
        : NORMAL
      : Math.min(priority, this.maxPriority);
    if (brokerHeaderBits === 0 || fairKeyOf(message) === undefined) return level;
    this.fairKeys();
    return FIRST_FAIR_LANE + level;
  }

  numbered(number: number): Lane {
    const level = this.byPriority[number % FIRST_FAIR_LANE];
    return (number < FIRST_FAIR_LANE ? level?.plain : level?.keyed) ?? this.add(number);
  }

  /** Where the next delivery comes from. It gives nothing if limits hold every key back. */
  next(): LaneFront | undefined {
    if (!this.keys) return this.first(plainOf);
    // Until every key is known, a delivery could take the turn of one that is still to be found.
    const recovering = this.keyedLanes.find(({ isRecovering }) => isRecovering);
    return recovering ?? this.first(this.inTurnAt) ?? this.unkeyedAt(this.byPriority[SERIES.dueRetries]);
  }

  /** Where a length limit takes its next message from: as for a delivery, but by age and not by key. */
  oldest(): LaneFront | undefined {
    return this.first(oldestOf);
  }

  /** The places at which a message may expire. They include the one that is delivered next. */
  fronts(): readonly LaneFront[] {
    if (this.keyedLanes.length === 0) return this.all;
    const next = this.next();
    const oldest = this.all.map((lane) => (lane instanceof FairLane ? lane.oldest : lane));
    return next instanceof FairLane ? [...oldest, next] : oldest;
  }

  /** Removes the entry that `next` gave, which uses up the turn of its key. */
  shift(entry: Entry): void {
    const { plain, keyed } = this.byPriority[entry.lane % FIRST_FAIR_LANE]!;
    this.left(entry, entry.fairKey === undefined ? plain!.shift() : keyed!.shift(true));
    if (!this.keys || entry.fairKey !== undefined) return;
    if (entry.lane !== SERIES.dueRetries) keyed?.endUnkeyedTurn();
    else for (const lane of this.keyedLanes) lane.endUnkeyedTurn();
  }

  /** Removes the entry that `oldest` gave. */
  shiftOldest(entry: Entry): void {
    const { plain, keyed } = this.byPriority[entry.lane % FIRST_FAIR_LANE]!;
    this.left(entry, entry.fairKey === undefined ? plain!.shift() : keyed!.oldest.shift());
  }

  /** See `Lane.clear`. */
  clear(spared: ReadonlyMap<MessageSeries, SparedEntries>, hasParked: boolean): void {
    for (const lane of this.all) lane.clear(spared, hasParked);
    this.keys?.clear();
  }

  close(): void {
    for (const lane of this.all) lane.forget();
    this.keys?.close();
  }

  /** The front that `frontOf` finds at the level whose turn it is. */
  private first(frontOf: (level: Level) => LaneFront | undefined): LaneFront | undefined {
    for (const level of this.levels) {
      const front = frontOf(level);
      if (!front) continue;
      const yields = level.priority === HIGH && this.fair && this.highInARow >= this.fair.highInARow;
      const normal = yields ? this.byPriority[NORMAL] : undefined;
      return (normal && frontOf(normal)) ?? front;
    }
    return undefined;
  }

  /** The messages without a key share one turn, in which their due retries go first. */
  private readonly inTurnAt = (level: Level): LaneFront | undefined => {
    if (level.priority === SERIES.dueRetries) return undefined;
    const { keyed } = level;
    const [own, retries] = [this.unkeyedAt(level), this.unkeyedAt(this.byPriority[SERIES.dueRetries])];
    if (keyed?.takesTurn((retries ?? own) !== undefined)) return keyed;
    return own || keyed?.hasAwakeLines ? (retries ?? own) : undefined;
  };

  private unkeyedAt(level: Level | undefined): PlainLane | undefined {
    const lane = level && plainOf(level);
    return lane && !this.keys!.isHeld(this.keys!.unkeyed) ? lane : undefined;
  }

  private left(expected: Entry, entry: Entry): void {
    if (entry !== expected) assert.fail('a message leaves its lane out of turn');
    if (this.fair) this.highInARow = entry.lane % FIRST_FAIR_LANE === HIGH ? this.highInARow + 1 : 0;
  }

  private add(number: number): Lane {
    const priority = number % FIRST_FAIR_LANE;
    let level = this.byPriority[priority];
    if (!level) {
      this.levels.push(
        (level = this.byPriority[priority] = { priority, plain: undefined, keyed: undefined }),
      );
      this.levels.sort((left, right) => right.priority - left.priority);
    }
    const lane =
      number < FIRST_FAIR_LANE
        ? (level.plain = new PlainLane(this.owner, number))
        : (level.keyed = new FairLane(this.owner, this.fairKeys(), number));
    if (lane instanceof FairLane) this.keyedLanes.push(lane);
    this.all.push(lane);
    this.all.sort((left, right) => right.number - left.number);
    return lane;
  }
}

function plainOf({ plain }: Level): PlainLane | undefined {
  return plain?.count ? plain : undefined;
}

function oldestOf(level: Level): LaneFront | undefined {
  const [plain, { keyed }] = [plainOf(level), level];
  return keyed?.count && !(plain && plain.firstId < keyed.oldestId) ? keyed.oldest : plain;
}
