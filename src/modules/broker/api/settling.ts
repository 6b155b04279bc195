import type { Settlement } from '../queues/queue-handle.js';
import { checkJobReport } from '../sessions/job-headers.js';
import { ACK } from '../sessions/session.js';
import type { AckOptions, Delivery, NackOptions } from './types.js';

const ORIGIN = Symbol('origin');

/** The client that a delivery came from. Each method says whether the delivery was still unsettled. */
interface Settler {
  settle(tag: number, settlement: Settlement): boolean;
  reportProgress(tag: number, progress: string): boolean;
}

type SettleableDelivery = Delivery & { [ORIGIN]?: { client: Settler; tag: number } };

/** Lets whoever holds the delivery settle it, without knowing its client. */
export function withOrigin(delivery: Delivery, client: Settler, tag: number): Delivery {
  return Object.defineProperty(delivery, ORIGIN, { value: { client, tag } });
}

/** With the tag, a protocol can call `settle` without keeping the delivery's content. */
export function tagOf(delivery: SettleableDelivery): number {
  return delivery[ORIGIN]!.tag;
}

export function settleDelivery(delivery: SettleableDelivery, settlement: Settlement): boolean {
  const origin = delivery[ORIGIN];
  return origin?.client.settle(origin.tag, settlement) ?? false;
}

export function reportProgress(delivery: SettleableDelivery, progress: unknown): boolean {
  const origin = delivery[ORIGIN];
  return origin?.client.reportProgress(origin.tag, jobReportOf('progress', progress)) ?? false;
}

export function ackOf({ result }: AckOptions): Settlement {
  return result === undefined ? ACK : { outcome: 'ack', result: jobReportOf('result', result) };
}

export function nackOf({ requeue = true }: NackOptions): Settlement {
  return { outcome: requeue ? 'requeue' : 'discard', by: 'nack' };
}

function jobReportOf(kind: 'result' | 'progress', value: unknown): string {
  return checkJobReport(kind, JSON.stringify(value) ?? '');
}
