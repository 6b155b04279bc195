import type { Recipient } from '../consuming/queue-plan.js';
import type { HandlerOptions } from '../contracts/contract.js';
import { isPending, type MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { messageOf, quote } from '../text.js';
import { within } from '../within.js';
import { appOf, hasCode, scheduleRequest } from './schedule-calls.js';

/** A broker with an alarm takes no new schedule, and needs its consumers to start all the more. */
const BOOT_WAIT_MS = 3_000;
const ATTEMPT_MS = 30_000;

export function scheduleIdOf({ options: { schedule } }: Recipient): string | undefined {
  return schedule ? (schedule.id ?? 'default') : undefined;
}

/** The schedules that the decorators of one queue's handlers name. */
export class HandlerSchedules {
  private readonly requests = new Map<string, MaybePromise<object>>();
  private readonly declared = new Set<string>();
  /** Counts the calls of `declare`, so that an earlier one stops trying. */
  private round = 0;

  /** Throws, naming the handler, if its schedule is invalid or has the id of another. */
  constructor(
    private readonly runtime: MqRuntime,
    private readonly queue: string,
    recipients: readonly Recipient[],
    private readonly stopping: AbortSignal,
  ) {
    for (const recipient of recipients) {
      const { schedule, broadcast, stream, message }: HandlerOptions = recipient.options;
      if (!schedule) continue;
      const id = scheduleIdOf(recipient)!;
      try {
        if (broadcast) throw new Error('a schedule needs a shared queue, which broadcast rules out');
        if (stream !== undefined) throw new Error('a handler that follows a stream can have no schedule');
        if (this.requests.has(id))
          throw new Error(`another handler of the queue has the schedule ${quote(id)}; give each an id`);
        // A tick goes straight to this queue, wherever the contract's other messages are sent.
        const target = message ? { queue, '~contract': message['~contract'] } : queue;
        const request = scheduleRequest(runtime, target, id, schedule, schedule.payload);
        // The refusal of an asynchronous schema is thrown when the schedule is declared.
        if (isPending(request)) request.catch(() => undefined);
        this.requests.set(id, request);
      } catch (cause) {
        throw new Error(`${recipient.name}: ${messageOf(cause)}`, { cause });
      }
    }
  }

  has(id: string): boolean {
    return this.requests.has(id);
  }

  /** Rejects if the broker refuses one. If it only cannot take them yet, they follow later. */
  async declare(): Promise<void> {
    if (this.requests.size === 0) return;
    const round = ++this.round;
    const all = this.declareAll(round);
    if (await within(BOOT_WAIT_MS, all)) return all;
    const { log } = this.runtime;
    log.warn(`The broker has not taken the schedule of ${quote(this.queue)} yet; will keep trying`);
    all.catch((error: unknown) => this.stopping.aborted || log.error(messageOf(error)));
  }

  private async declareAll(round: number): Promise<void> {
    await Promise.all([...this.requests.keys()].map((id) => this.keepDeclaring(id, round)));
  }

  private async keepDeclaring(id: string, round: number): Promise<void> {
    const origin = { byDecorator: true, app: appOf(this.runtime) };
    // An old instance that reconnects during a deploy must not put its own version back.
    const request = { ...(await this.requests.get(id)), ...origin, ifAbsent: this.declared.has(id) };
    const call = {
      feature: 'schedule',
      queue: this.queue,
      operation: 'schedule.set',
      request,
      timeoutMs: ATTEMPT_MS,
    };
    while (round === this.round && !this.stopping.aborted) {
      try {
        await this.runtime.operations.call(call);
        return void this.declared.add(id);
      } catch (error) {
        if (!hasCode(error, 'TIMEOUT')) throw error;
      }
    }
  }
}
