import {
  FIRST,
  HELD,
  type MqEventContent,
  type MqEventEntry,
  type MqEventUpdate,
  type MqRelayTurn,
  NEW,
} from './outbox-store.js';

const MAX_DUE_EVENTS = 1_000;
const MAX_BYTES = 16 * 1024 * 1024;
/** A key's events go one confirm at a time, so a busy key gets only this many before the others are looked at again. */
const MAX_EVENTS_PER_KEY = 20;
/** Each key whose events are held costs a query. */
const MAX_RESUMED_KEYS = 100;
/** After this long, a pass only waits for what it has sent. */
const SENDING_MS = 1_000;
const FIRST_RETRY_MS = 1_000;
const MAX_RETRY_MS = 300_000;

/** `interrupted` means that the broker is away, which says nothing about the event. */
export type SendOutcome = 'confirmed' | 'interrupted' | { readonly error: string };

export interface PassFailure {
  readonly id: number;
  readonly error: string;
}

/** Events that have to be sent in this order: those of one key, or a single one that has no key. */
interface Sequence {
  readonly events: readonly MqEventEntry[];
  /** New events behind a key's failed or held ones. Those that are not sent now are held too. */
  readonly latecomers: readonly MqEventEntry[];
}

/**
 * One turn of a relay: it sends a batch of events, and writes down what became of them.
 *
 * In the order of their ids, a key's events are either all new, or one that is first or failed, then any that are
 * held, then any that are new. A pass keeps it so. However many wait behind a failed event, the search for due events
 * therefore meets each of them only once.
 */
export class RelayPass {
  readonly failures: PassFailure[] = [];
  private readonly removedIds: number[] = [];
  private readonly updates = new Map<string, MqEventUpdate & { ids: number[] }>();

  constructor(
    private readonly turn: MqRelayTurn,
    private readonly send: (event: MqEventContent) => Promise<SendOutcome>,
    private readonly nowMs: number,
  ) {}

  async run(): Promise<void> {
    const sequences = await this.findSequences();
    const ids = withinLimits(sequences);
    const loaded = ids.length > 0 ? await this.turn.load(ids) : [];
    const contents = new Map(loaded.map((content) => [content.id, content]));
    const endMs = performance.now() + SENDING_MS;
    await Promise.all(sequences.map((sequence) => this.sendInOrder(sequence, contents, endMs)));
    if (this.removedIds.length + this.updates.size > 0)
      await this.turn.apply(this.removedIds, [...this.updates.values()]);
  }

  private async findSequences(): Promise<Sequence[]> {
    const sequences: Sequence[] = [];
    const byKey = new Map<string, MqEventEntry[]>();
    for (const event of await this.turn.due(this.nowMs, MAX_DUE_EVENTS)) {
      if (event.orderKey === null) sequences.push({ events: [event], latecomers: [] });
      else if (byKey.has(event.orderKey)) byKey.get(event.orderKey)!.push(event);
      else byKey.set(event.orderKey, [event]);
    }
    const blocked = new Set(byKey.size > 0 ? await this.turn.blockedKeys([...byKey.keys()]) : []);
    let resumedKeys = 0;
    for (const [key, due] of byKey) {
      const first = due.find(({ dueAtMs }) => dueAtMs !== NEW);
      const latecomers = due.filter((event) => event !== first);
      if (!blocked.has(key)) sequences.push({ events: due, latecomers: [] });
      else if (!first || resumedKeys++ >= MAX_RESUMED_KEYS) sequences.push({ events: [], latecomers });
      else {
        // With `first`, this is one more than can be sent, so the event that becomes first is always known.
        const held = await this.turn.held(key, MAX_EVENTS_PER_KEY);
        const events = [first, ...held, ...(held.length < MAX_EVENTS_PER_KEY ? latecomers : [])];
        sequences.push({ events, latecomers });
      }
    }
    return sequences;
  }

  /** An event is sent only after the confirm of the one before, which it would overtake if that were refused. */
  private async sendInOrder(
    { events, latecomers }: Sequence,
    contents: ReadonlyMap<number, MqEventContent>,
    endMs: number,
  ): Promise<void> {
    let sent = 0;
    let outcome: SendOutcome = 'confirmed';
    for (const { id } of events) {
      const content = contents.get(id);
      if (!content || (sent > 0 && performance.now() > endMs)) break;
      outcome = await this.send(content);
      if (outcome !== 'confirmed') break;
      this.removedIds.push(id);
      sent++;
    }
    const next = events[sent];
    if (typeof outcome === 'object') this.fail(next!, outcome.error);
    else if (next && sent > 0) this.update(next.id, FIRST);
    const reached = events.slice(0, sent + 1);
    for (const event of latecomers) if (!reached.includes(event)) this.update(event.id, HELD);
  }

  private fail({ id, attempts }: MqEventEntry, error: string): void {
    this.failures.push({ id, error });
    this.update(id, this.nowMs + Math.min(FIRST_RETRY_MS * 2 ** attempts, MAX_RETRY_MS), attempts + 1, error);
  }

  /** Events that change alike share a statement. */
  private update(id: number, dueAtMs: number, attempts: number = 0, error: string | null = null): void {
    const change = `${dueAtMs} ${attempts} ${error}`;
    if (this.updates.has(change)) this.updates.get(change)!.ids.push(id);
    else this.updates.set(change, { ids: [id], dueAtMs, attempts, error });
  }
}

/** The events to load: from the start of each sequence, until the bytes are used up. */
function withinLimits(sequences: readonly Sequence[]): number[] {
  const ids: number[] = [];
  let bytes = 0;
  for (const { events } of sequences) {
    for (const { id, size } of events.slice(0, MAX_EVENTS_PER_KEY)) {
      ids.push(id);
      bytes += size;
      if (bytes >= MAX_BYTES) return ids;
    }
  }
  return ids;
}

/** Removes a failed event, and lets the next of its key follow. Says whether it was still there. */
export async function dropEvent(turn: MqRelayTurn, { id, orderKey }: MqEventEntry): Promise<boolean> {
  if ((await turn.load([id])).length === 0) return false;
  const [next] = orderKey === null ? [] : await turn.held(orderKey, 1);
  await turn.apply([id], next ? [{ ids: [next.id], dueAtMs: FIRST, attempts: 0, error: null }] : []);
  return true;
}
