import { isDate } from 'node:util/types';
import { invalid } from '../checks.js';

/** A place in a stream: its oldest message, its newest, its end, an offset, or the first message from a time on. */
export type MqStreamPosition = 'first' | 'last' | 'next' | number | Date;

/** Gives a position as the broker takes it. A time goes as text, since AMQP's timestamps have whole seconds only. */
export function encodePosition(name: string, position: unknown): string | number {
  if (position === 'first' || position === 'last' || position === 'next') return position;
  if (Number.isSafeInteger(position) && (position as number) >= 0) return position as number;
  if (isDate(position) && position.getTime() >= 0 && position.getUTCFullYear() <= 9999)
    return position.toISOString();
  throw invalid(name, "'first', 'last', 'next', an offset or a Date", position);
}

export function offsetOf(headers: Record<string, unknown> | undefined): number | undefined {
  const offset = headers?.['x-stream-offset'];
  return typeof offset === 'number' ? offset : undefined;
}
