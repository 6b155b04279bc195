import type { BrokerContext } from '../../../context.js';

/**
 * The time by which schedules tick. A single broker follows its wall clock. A cluster follows its database's, so
 * that an owner whose own clock is wrong neither runs ticks early nor holds them back.
 */
export function calendarMs({ coordinator, time, clock }: BrokerContext): number {
  return Math.floor(coordinator.sharesTime ? time.nowMs() : clock.wallMs());
}
