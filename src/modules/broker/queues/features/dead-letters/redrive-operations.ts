import { z } from 'zod';
import type { ActionResult } from '../../queue-handle.js';
import { operation } from '../../queue-operation.js';

const SELECTION = z.strictObject({
  messageId: z.string().optional(),
  key: z.string().optional(),
  error: z.string().optional(),
  limit: z.int().min(0).optional(),
  /** Leaves later dead letters alone. With that of an earlier redrive, it takes up the same ones. */
  throughId: z.int().min(0).optional(),
});
const BY_ID = z.strictObject({ id: z.string() });

export type RedriveSelection = z.output<typeof SELECTION>;

export interface RedriveReport extends ActionResult, RedriveSelection {
  readonly id: string;
  readonly state: 'running' | 'finished' | 'stopped' | 'failed';
  readonly throughId: number;
  /** How many messages it has looked at, of the `total` that were ready at its start. */
  readonly scanned: number;
  readonly total: number;
  /** This time and the next are on the wall clock. */
  readonly startedAtMs: number;
  readonly endedAtMs?: number;
  readonly failure?: string;
}

/** Its caller must also check that the user may publish to the default exchange. */
export const START_REDRIVE = operation<RedriveReport>()({
  name: 'redrive.start',
  permission: 'read',
  request: SELECTION,
});

export const LIST_REDRIVES = operation<RedriveReport[]>()({
  name: 'redrive.list',
  permission: 'read',
  request: z.strictObject({}),
});

/** The redrive is still `running` until the moves that it has begun are stored. */
export const STOP_REDRIVE = operation<RedriveReport | null>()({
  name: 'redrive.stop',
  permission: 'read',
  request: BY_ID,
});

export const REDRIVE_EDITED = operation<ActionResult>()({
  name: 'redrive.edited',
  permission: 'read',
  publishes: true,
  request: z.strictObject({ id: z.int().min(0), bodyBase64: z.string(), editor: z.string() }),
});
