import { z } from 'zod';
import { operation } from '../queue-operation.js';
import type { StreamBounds } from './stream-read.js';

/** Finds the offset at which a consumer with this `x-stream-offset` would start. */
export const LOCATE_IN_STREAM = operation<StreamBounds & { offset: number; streamId: string }>()({
  name: 'stream.locate',
  permission: 'read',
  request: z.strictObject({ from: z.union([z.string().max(64), z.number()]).default('next') }),
});
