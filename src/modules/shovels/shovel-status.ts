import type { Question } from '../broker/ports/questions.js';

export const SHOVEL_COMPONENT = 'shovel';

export interface ShovelName {
  readonly vhost: string;
  readonly name: string;
}

export interface ShovelStatus extends ShovelName {
  readonly node: string;
  readonly state: 'starting' | 'running' | 'terminated';
  /** Why it is terminated or blocked. */
  readonly reason: string | undefined;
  readonly sinceMs: number;
  readonly forwarded: number;
  /** The messages that it has taken, and has no confirm for. */
  readonly pending: number;
  /** How many it moves before it deletes itself, if it does. */
  readonly remaining: number | undefined;
}

/** Each node answers with the shovels that it runs. */
export const LIST_SHOVELS: Question<null, ShovelStatus> = { topic: 'shovels' };
/** The node that runs it answers with one item. */
export const RESTART_SHOVEL: Question<ShovelName, true> = { topic: 'restart-shovel' };
