import { TEN_YEARS_MS } from '../../../limits.js';
import { amount } from '../../../message/field-checks.js';
import type { Setting } from '../../settings/setting.js';

export const DEFAULT_JOB_RETENTION_MS = 24 * 60 * 60 * 1000;

/** How long a job's record stays after its end. */
export const JOB_RETENTION: Setting<number> = {
  name: 'job-retention',
  check: amount(1000, TEN_YEARS_MS),
  mayDifferOnRedeclare: true,
  extension: true,
};
