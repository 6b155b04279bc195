import type { Activity } from './activity.js';
import type { BrokerTime } from './broker-time.js';
import type { Flow } from './flow/flow.js';
import type { MemoryAccount } from './flow/memory-account.js';
import type { Hooks } from './hooks.js';
import type { BrokerLimits } from './limits.js';
import type { MessageNumbers } from './message-numbers.js';
import type { DeadLetterPace } from './queues/features/dead-letters/dead-letter-pace.js';
import type { DecoratedSchedules } from './queues/features/schedules/decorated-schedules.js';
import type { LongCommits } from './sessions/long-commits.js';
import type { Clock } from '../../common/clock.js';
import type { Coordinator } from './ports/coordinator.js';
import type { Log } from '../../common/log.js';
import type { MessageStore } from './ports/message-store.js';

/** What every part of one broker shares. */
export interface BrokerContext {
  readonly clock: Clock;
  readonly time: BrokerTime;
  readonly log: Log;
  readonly store: MessageStore;
  readonly numbers: MessageNumbers;
  readonly deadLetterPace: DeadLetterPace;
  readonly decoratedSchedules: DecoratedSchedules;
  readonly longCommits: LongCommits;
  readonly limits: BrokerLimits;
  readonly hooks: Hooks;
  readonly activity: Activity;
  readonly flow: Flow;
  readonly memory: MemoryAccount;
  readonly coordinator: Coordinator;
}
