import type { StoredMessage } from '../../ports/message-store.js';
import type { QueueCore } from '../queue-core.js';
import type { BrowseRequest, MessageSelector, MessageState } from '../queue-handle.js';
import { SCAN_LIMIT } from '../queue-storage.js';
import type { Lane, PageSource } from '../ready/lane.js';
import type { TimedSeries } from './delays/timed-series.js';
import type { Delays } from './delays/delays.js';
import { MessageMatcher } from './message-matcher.js';

/** A page ends early once its tests have taken this many steps, so that other clients get a turn. */
const MAX_STEPS_PER_PAGE = 100_000;

export interface Place {
  readonly source: PageSource;
  readonly lane?: Lane;
  readonly timed?: TimedSeries;
}

export interface Found {
  readonly stored: StoredMessage;
  readonly place: Place;
  /** How many messages of its page were tested before it. */
  readonly position: number;
}

export interface Page {
  readonly found: readonly Found[];
  readonly scanned: number;
  readonly scannedBytes: number;
  /** The last id that the page covers, or `Infinity` if no message follows. */
  readonly throughId: number;
}

export type SearchView = Pick<
  QueueCore,
  'closed' | 'lanes' | 'keys' | 'unsettled' | 'withdrawnIds' | 'storage'
>;

/** Walks the messages of one state in the order of their ids, a page at a time, and picks those that are selected. */
export class MessageSearch {
  private readonly wanted: ReadonlySet<number> | undefined;
  /** The selected ids that are still ahead, the lowest last. */
  private readonly idsAhead: number[] | undefined;
  /** A lane's stored messages are not read again while the search is known to be below the next of them. */
  private readonly nextIds = new Map<PageSource, number>();
  /** How many ids the last page covered, which tells how far the next one is likely to get. */
  private lastSpan = 0;
  private readonly matcher: MessageMatcher;

  constructor(
    private readonly queue: SearchView,
    private readonly delays: Pick<Delays, 'of'>,
    private readonly state: MessageState,
    selector: MessageSelector & Pick<BrowseRequest, 'content'>,
  ) {
    this.matcher = new MessageMatcher(selector);
    this.wanted = selector.ids && new Set(selector.ids);
    this.idsAhead = selector.ids?.toSorted((left, right) => right - left);
  }

  /** Merges the next page of each place, up to the lowest id at which one of them stopped, so that none is skipped. */
  async page(afterId: number): Promise<Page> {
    const { idsAhead, wanted, queue, nextIds } = this;
    while (idsAhead && idsAhead.length > 0 && idsAhead.at(-1)! <= afterId) idsAhead.pop();
    if (idsAhead?.length === 0 || queue.closed)
      return { found: [], scanned: 0, scannedBytes: 0, throughId: Infinity };
    if (idsAhead) afterId = Math.ceil(idsAhead.at(-1)!) - 1;
    const { lastId } = queue.storage;
    const everywhere = this.places();
    const nextIdOf = ({ source }: Place): number => nextIds.get(source) ?? 0;
    const fromId = Math.max(afterId, Math.min(...everywhere.filter(isFifo).map(nextIdOf)));
    const reachId = fromId + 2 * this.lastSpan;
    const isWithinReach = (place: Place): boolean => nextIdOf(place) <= reachId;
    const places = everywhere.filter(isWithinReach);
    // A queue with many priorities shares one page among them.
    const share = Math.max(places.filter(isFifo).length, 1);
    const limit = {
      messages: Math.ceil(SCAN_LIMIT.messages / share),
      bytes: Math.ceil(SCAN_LIMIT.bytes / share),
    };
    const pages = await queue.storage.readOrRefuse(() =>
      Promise.all(places.map(({ source }) => source.page(afterId, limit))),
    );
    const throughId = Math.min(
      ...pages.map((page) => page.at(-1)?.id ?? Infinity),
      ...everywhere.filter((place) => !isWithinReach(place)).map((place) => nextIdOf(place) - 1),
    );
    this.lastSpan = throughId > fromId ? throughId - fromId : 0;
    for (const [index, place] of places.entries())
      if (isFifo(place)) nextIds.set(place.source, pages[index]![0]?.id ?? lastId + 1);
    const all = pages.flatMap((page, index) => page.map((stored) => ({ stored, place: places[index]! })));
    const candidates = all.filter(
      ({ stored }) =>
        stored.id <= throughId &&
        (wanted?.has(stored.id) ?? true) &&
        (this.state !== 'ready' || !queue.unsettled.has(stored.id)) &&
        !queue.withdrawnIds?.has(stored.id),
    );
    candidates.sort((left, right) => left.stored.id - right.stored.id);
    return this.select(candidates, throughId);
  }

  private select(candidates: ReadonlyArray<Omit<Found, 'position'>>, throughId: number): Page {
    const { matcher } = this;
    const maxSteps = matcher.steps + MAX_STEPS_PER_PAGE;
    const found: Found[] = [];
    let scannedBytes = 0;
    for (const [position, { stored, place }] of candidates.entries()) {
      if (matcher.steps >= maxSteps)
        return { found, scanned: position, scannedBytes, throughId: stored.id - 1 };
      if (matcher.matches(stored.message)) found.push({ stored, place, position });
      scannedBytes += stored.message.size;
    }
    return { found, scanned: candidates.length, scannedBytes, throughId };
  }

  private places(): Place[] {
    const { state } = this;
    const { lanes, keys, unsettled } = this.queue;
    if (state === 'unsettled') return [{ source: unsettled }];
    if (state !== 'ready') {
      return this.delays
        .of(state)
        .flatMap((timed) => timed.pageSources().map((source) => ({ source, timed })));
    }
    const parked = (keys?.pageSources() ?? []).map((source) => ({ source }));
    return [
      ...lanes.all.flatMap((lane) => lane.pageSources().map((source) => ({ source, lane }))),
      ...parked,
    ];
  }
}

function isFifo({ source }: Place): boolean {
  return source.isFifo === true;
}
