import { Pacer, type Steps } from '../../../../../common/pacer.js';
import type { ComponentKind } from '../../queue-component.js';
import type { QueueCore } from '../../queue-core.js';
import { serve } from '../../queue-operation.js';
import { SERIES } from '../../queue-storage.js';
import { NO_KEY } from '../../ready/fair/fair-keys.js';
import type { Rate } from '../../settings/limit-settings.js';
import {
  type KeyBacklog,
  type KeyList,
  type LimitsInForce,
  LIST_FAIR_KEYS,
  READ_LIMITS,
} from './limit-operations.js';

const KEYS_PER_STEP = 1000;

/** Every delivery asks the limits, so they live in `QueueCore`. This brings them their records, and reports on them. */
export const limits: ComponentKind = {
  series: [SERIES.deliveryLogs],
  create: ({ core }) => ({ recover: () => core.deliveryLimits().recover() }),
  operations: [
    serve(LIST_FAIR_KEYS, ({ core }, { limit }) => new Pacer(core.context.clock).run(listKeys(core, limit))),
    serve(READ_LIMITS, ({ core }) => limitsInForce(core)),
  ],
};

/** Only the longest backlogs are sorted, since there may be a million. */
function* listKeys(core: QueueCore, limit: number): Steps<KeyList> {
  const { lanes } = core;
  const complete = !lanes.isRecovering;
  const unkeyed = {
    key: null,
    ready: core.readyCount - lanes.keyedCount - (lanes.keys?.parkedCount ?? 0),
    unsettled: lanes.keys?.unkeyed.active ?? core.unsettled.size,
    heldBy: null,
  };
  let longest: KeyBacklog[] = unkeyed.ready + unkeyed.unsettled > 0 ? [unkeyed] : [];
  const total = longest.length + (lanes.keys?.size ?? 0);
  const keepLongest = (): KeyBacklog[] =>
    longest.sort((left, right) => right.ready - left.ready).slice(0, limit);
  let [seen, shortest] = [0, -1];
  for (const { name, waiting, parked, active } of lanes.keys?.all() ?? []) {
    const ready = waiting + parked;
    if (ready > shortest && longest.push({ key: name, ready, unsettled: active, heldBy: null }) > 2 * limit) {
      longest = keepLongest();
      shortest = longest.at(-1)!.ready;
    }
    // Keys that come meanwhile must not keep the walk from ending.
    if (++seen >= total) break;
    if (seen % KEYS_PER_STEP === 0) yield;
  }
  const keys = keepLongest().map((each) => ({
    ...each,
    heldBy: (each.ready > 0 && core.limits?.holdOnKey(each.key ?? NO_KEY)) || null,
  }));
  return { keys, total, complete };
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
