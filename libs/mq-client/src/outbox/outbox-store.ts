/** The `dueAtMs` of an event that waits behind an earlier one of its key. The relay's search does not meet it. */
export const HELD = -1;
/** The `dueAtMs` with which every event starts. */
export const NEW = 0;
/** The `dueAtMs` of the first event of a key whose others may be held. Any later time is that of a failed event's retry. */
export const FIRST = 1;

/** A turn ends by itself after this long without a query, so that a frozen process does not stop the other relays. */
export const TURN_LIMIT_MS = 15_000;

export interface MqNewEvent {
  /** A digest of 32 hexadecimal digits. */
  readonly orderKey: string | null;
  /** All of the message but its body, as ASCII text. */
  readonly envelope: string;
  readonly body: Buffer;
  readonly createdAtMs: number;
}

/** What the relay plans with, before it loads any message. */
export interface MqEventEntry {
  readonly id: number;
  readonly orderKey: string | null;
  readonly dueAtMs: number;
  readonly attempts: number;
  /** The length of its body, in bytes. */
  readonly size: number;
}

export interface MqEventContent extends Pick<MqNewEvent, 'envelope' | 'body'> {
  readonly id: number;
}

export interface MqFailedEntry extends MqEventEntry, Pick<MqNewEvent, 'envelope' | 'createdAtMs'> {
  readonly error: string;
}

export interface MqEventUpdate {
  readonly ids: readonly number[];
  readonly dueAtMs: number;
  readonly attempts: number;
  /** ASCII text. */
  readonly error: string | null;
}

export interface MqInboxRecord {
  readonly queue: string;
  readonly messageId: string;
  readonly expiresAtMs: number;
}

/** What the one relay whose turn it is may do. It sees committed events only. No list that it is given is empty. */
export interface MqRelayTurn {
  /** Events with `0 <= dueAtMs <= nowMs`, ordered by `dueAtMs` and then by `id`. */
  due(nowMs: number, limit: number): Promise<MqEventEntry[]>;
  /** Those of the keys that have an event with `dueAtMs > 0`. */
  blockedKeys(orderKeys: readonly string[]): Promise<string[]>;
  /** The key's events with `dueAtMs = -1`, ordered by `id`. */
  held(orderKey: string, limit: number): Promise<MqEventEntry[]>;
  load(ids: readonly number[]): Promise<MqEventContent[]>;
  /** Makes all of these changes, or none. Either list may be empty. */
  apply(removedIds: readonly number[], updates: readonly MqEventUpdate[]): Promise<void>;
}

/** The tables of the outbox and the inbox. `Transaction` is what the app's code runs its own queries on. */
export interface MqOutboxStore<Transaction extends object = object> {
  /** How many connections the app has. The inbox leaves some of them free. */
  readonly poolSize?: number;
  /** Commits if `work` resolves, and rolls back if it rejects. It resolves only after a real commit. */
  transaction<Result>(work: (transaction: Transaction) => Promise<Result>): Promise<Result>;
  /**
   * Locks the event's key until the transaction ends, and only then gives the event its rising id, with `dueAtMs`
   * and `attempts` of 0. It throws if no transaction is open.
   */
  add(transaction: Transaction, event: MqNewEvent): Promise<void>;
  /**
   * For a store whose transactions may end, or pass a savepoint, without going through `transaction`. It is called with
   * each publish, runs `write`, which ends in `add`, and makes such steps wait for it. It throws if no transaction is open.
   */
  enlist?<Result>(transaction: Transaction, write: () => Promise<Result>): Promise<Result>;
  /** For a store that hears of commits which do not go through `transaction`. Otherwise their events wait for a poll. */
  onCommit?(listener: () => void): void;
  /** Whether `due` would find an event. This is the one query of an idle relay. */
  hasDue(nowMs: number): Promise<boolean>;
  /** Runs `work` under a lock that all replicas share. If another has the lock, it resolves with `false` at once. */
  takeTurn(work: (turn: MqRelayTurn) => Promise<void>): Promise<boolean>;
  /** Events with `dueAtMs > 1` and `id > afterId`, ordered by `id`. */
  failed(afterId: number, limit: number): Promise<MqFailedEntry[]>;
  /** Counts all events and the failed ones, each up to `limit`, and gives the `createdAtMs` of the lowest id. */
  backlog(limit: number): Promise<{ count: number; failed: number; oldestAtMs: number | undefined }>;
  /** Adds the record, unless its queue and id are there, and says whether it did. It waits for an uncommitted one. */
  record(transaction: Transaction, record: MqInboxRecord): Promise<boolean>;
  /** Deletes a slice of the records that have expired, and says whether more may be left. */
  sweep(nowMs: number, limit: number): Promise<boolean>;
}
