import { Pacer, type Steps } from '../../../../../common/pacer.js';
import { selectPage } from '../../../../../common/select-page.js';
import type { ComponentKind } from '../../queue-component.js';
import type { QueueCore } from '../../queue-core.js';
import { serve } from '../../queue-operation.js';
import { SERIES } from '../../queue-storage.js';
import { NO_KEY } from '../../ready/fair/fair-keys.js';
import type { Rate } from '../../settings/limit-settings.js';
import { ascending, nameSearch } from '../list-request.js';
import {
  type KeyList,
  type KeyListRequest,
  type LimitsInForce,
  LIST_FAIR_KEYS,
  READ_LIMITS,
} from './limit-operations.js';

/** Every delivery asks the limits, so they live in `QueueCore`. This brings them their records, and reports on them. */
export const limits: ComponentKind = {
  series: [SERIES.deliveryLogs],
  create: ({ core }) => ({ recover: () => core.deliveryLimits().recover() }),
  operations: [
    serve(LIST_FAIR_KEYS, ({ core }, request) => new Pacer(core.context.clock).run(listKeys(core, request))),
    serve(READ_LIMITS, ({ core }) => limitsInForce(core)),
  ],
};

function* listKeys(
  core: QueueCore,
  { search, sort, descending, offset, limit }: KeyListRequest,
): Steps<KeyList> {
  const { lanes } = core;
  const complete = !lanes.isRecovering;
  const unkeyed = {
    name: NO_KEY,
    waiting: core.readyCount - lanes.keyedCount - (lanes.keys?.parkedCount ?? 0),
    parked: 0,
    active: lanes.keys?.unkeyed.active ?? core.unsettled.size,
  };
  // The list is copied, so that keys that come meanwhile cannot keep the walk from ending.
  const all: Array<typeof unkeyed> = Array.from(lanes.keys?.all() ?? []);
  if (unkeyed.waiting + unkeyed.active > 0) all.push(unkeyed);
  const matches = nameSearch(search);
  const { items, matching } = yield* selectPage(all, {
    pick: ({ name, waiting, parked, active }) =>
      matches(name) ? { key: name, ready: waiting + parked, unsettled: active } : undefined,
    compare: (left, right) =>
      ascending(left[sort], right[sort]) * (descending ? -1 : 1) || ascending(left.key, right.key),
    offset,
    limit,
  });
  const keys = items.map(({ key, ready, unsettled }) => ({
    key: key === NO_KEY ? null : key,
    ready,
    unsettled,
    heldBy: (ready > 0 && core.limits?.holdOnKey(key)) || null,
  }));
  return { keys, total: all.length, matching, complete };
}

function limitsInForce(core: QueueCore): LimitsInForce {
  const all = core.limits?.inForce ?? [];
  const lowest = (values: number[]): number | null => (values.length > 0 ? Math.min(...values) : null);
  return {
    rates: strictest(all.flatMap(({ rate }) => rate ?? [])),
    maxActive: lowest(all.flatMap(({ maxActive }) => maxActive ?? [])),
    keyRates: strictest(all.flatMap(({ keyRate }) => keyRate ?? [])),
    keyMaxActive: lowest(all.flatMap(({ keyMaxActive }) => keyMaxActive ?? [])),
    heldBy: core.limits?.heldBy() ?? null,
  };
}

function strictest(rates: readonly Rate[]): Rate[] {
  return rates
    .toSorted((left, right) => left.windowMs - right.windowMs || left.limit - right.limit)
    .filter(({ windowMs }, at, sorted) => windowMs !== sorted[at - 1]?.windowMs);
}
