import { integer } from '../../message/field-checks.js';
import type { Setting } from '../settings/setting.js';
import { AGE } from './stream-start.js';

/** As in RabbitMQ, a policy wins, since that is the only way to change the retention of a stream that exists. */
const choose = (_argument: number, policy: number): number => policy;

export const MAX_AGE: Setting<number> = { name: 'max-age', check: AGE, choose };
export const MAX_SEGMENT_BYTES: Setting<number> = {
  name: 'stream-max-segment-size-bytes',
  check: integer(0),
  choose,
};

/** The settings that only a stream has. */
export const STREAM_SETTINGS: readonly Setting[] = [
  MAX_AGE,
  MAX_SEGMENT_BYTES,
  // These two tune RabbitMQ's Bloom filters and replicas, and change nothing that a client can see.
  { name: 'stream-filter-size-bytes', check: integer(16, 255), inert: true },
  { name: 'initial-cluster-size', check: integer(0), onlyIn: 'policies', inert: true },
];
