import { setTimeout as pause } from 'node:timers/promises';
import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  Logger,
  type OnApplicationBootstrap,
} from '@nestjs/common';
import { MAX_TIMER_MS } from '../checks.js';
import { MqRuntime } from '../mq-runtime.js';
import { MqTransport } from '../mq-transport.js';
import { Publisher } from '../publishing/publisher.js';
import { messageOf, quote } from '../text.js';
import { within } from '../within.js';
import { messageToSend, toAscii } from './envelope.js';
import { OutboxSettings } from './outbox-settings.js';
import { type MqEventContent, type MqRelayTurn, TURN_LIMIT_MS } from './outbox-store.js';
import { OutboxWriter } from './outbox-writer.js';
import { RelayPass, type SendOutcome } from './relay-pass.js';

const POLL_MS = 1_000;
const BUSY_RETRY_MS = 5;
/** It leaves the rest of a pass time to end within its turn. */
const MAX_CONFIRM_MS = 10_000;
const LAST_EVENTS_MS = 2_000;
const MAX_ERROR_CHARS = 1_000;
const REMINDER_MS = 30_000;

/** Moves committed events to the broker. Every replica has one, and they take turns, a batch at a time. */
@Injectable()
export class Relay implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private readonly log = new Logger('MqOutbox');
  /** It has a channel of its own, so that an event for which the broker closes it does not disturb the app. */
  private readonly publisher: Publisher;
  private running: Promise<void> | undefined;
  private latestPass: Promise<void> = Promise.resolve();
  private isStopped = false;
  private isWoken = false;
  private endSleep: (() => void) | undefined;
  private patienceMs = TURN_LIMIT_MS;
  private warned = { cause: '', atMs: 0 };

  constructor(
    @Inject(OutboxSettings) private readonly settings: OutboxSettings,
    @Inject(MqRuntime) private readonly runtime: MqRuntime,
    @Inject(MqTransport) private readonly transport: MqTransport,
    @Inject(OutboxWriter) writer: OutboxWriter,
  ) {
    const { publishing, topology } = runtime;
    // A pass has limits of its own.
    const unlimited = { ...runtime.settings, maxPendingMessages: Infinity, maxPendingBytes: Infinity };
    this.publisher = new Publisher(publishing, topology, unlimited, { resends: true });
    writer.on('commit', this.wake);
    publishing.on('connect', this.wake).on('unblocked', this.wake);
    publishing.on('refused', (error) => this.warn(`The relay cannot connect: ${error.message}`));
  }

  async onApplicationBootstrap(): Promise<void> {
    const { store } = this.settings;
    await store.hasDue(Date.now()).catch((cause: unknown) => {
      const text = `MqOutboxModule cannot read its table: ${messageOf(cause)}. Has its migration run?`;
      throw new Error(text, { cause });
    });
    store.onCommit?.(this.wake);
    this.running = this.run();
  }

  /** The data source is closed in the next hook. Events that are left wait for another replica, or the next start. */
  async beforeApplicationShutdown(): Promise<void> {
    const { settings, publishing } = this.runtime;
    await this.transport.close();
    const lastEventsMs = Math.min(LAST_EVENTS_MS, settings.shutdownTimeoutMs);
    if (this.running && !publishing.problem) await within(lastEventsMs, this.flush(lastEventsMs));
    this.isStopped = true;
    this.wake();
    if (this.running) await within(settings.shutdownTimeoutMs, this.running);
  }

  readonly wake = (): void => {
    this.isWoken = true;
    this.endSleep?.();
  };

  /** Resolves when no event is due. */
  async flush(timeoutMs: number): Promise<void> {
    const endMs = performance.now() + timeoutMs;
    for (let tries = 0; await this.settings.store.hasDue(Date.now()); tries++) {
      if (performance.now() > endMs) {
        const reason = this.runtime.publishing.problem ?? 'the relay has not caught up';
        throw new Error(`The outbox still has events to send after ${timeoutMs} ms: ${reason}`);
      }
      this.wake();
      await pause(Math.min(2 ** tries, 100));
    }
    // SQLite marks sent events before it deletes them, and the caller may be about to look at the table.
    await within(Math.max(endMs - performance.now(), 0), this.latestPass);
  }

  /** Waits for a turn, for a change that must not meet a pass. */
  async inTurn(work: (turn: MqRelayTurn) => Promise<void>): Promise<void> {
    const endMs = performance.now() + 2 * TURN_LIMIT_MS;
    while (!(await this.settings.store.takeTurn(work))) {
      if (performance.now() > endMs) throw new Error(`The relays were busy for ${2 * TURN_LIMIT_MS} ms`);
      await pause(BUSY_RETRY_MS);
    }
    this.wake();
  }

  private async run(): Promise<void> {
    const { publishing } = this.runtime;
    const { store } = this.settings;
    for (let busyTries = 0; !this.isStopped && !publishing.closed;) {
      this.isWoken = false;
      publishing.start();
      try {
        if (publishing.problem || !(await this.answerTo(store.hasDue(Date.now())))) {
          busyTries = 0;
          await this.sleep(POLL_MS);
        } else if (await this.answerTo(store.takeTurn((turn) => this.pass(turn)))) {
          busyTries = 0;
        } else {
          // The other relay goes on until nothing is due, so these tries matter only if it stops.
          await this.sleep(Math.min(BUSY_RETRY_MS * 2 ** busyTries++, POLL_MS));
        }
      } catch (error) {
        this.warn(`The relay cannot use the database, and tries again: ${quote(messageOf(error))}`);
        // A commit must not cut this short, or a batch that cannot be removed would be sent again at each.
        const endMs = performance.now() + POLL_MS;
        while (!this.isStopped && performance.now() < endMs) {
          this.isWoken = false;
          await this.sleep(endMs - performance.now());
        }
      }
    }
  }

  /**
   * A query on a connection that has died in silence may never end, so the relay goes on without it. One that is only
   * slow does no harm, since it keeps its turn. The wait doubles, so that slow ones do not fill the pool.
   */
  private async answerTo(asking: Promise<boolean>): Promise<boolean> {
    const { patienceMs } = this;
    const isAnswered = await within(patienceMs, asking);
    this.patienceMs = isAnswered ? TURN_LIMIT_MS : Math.min(2 * patienceMs, MAX_TIMER_MS);
    if (!isAnswered) throw new Error(`no answer within ${patienceMs} ms`);
    return asking;
  }

  private async sleep(durationMs: number): Promise<void> {
    if (this.isWoken) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, durationMs).unref();
      this.endSleep = () => (clearTimeout(timer), resolve());
    });
    this.endSleep = undefined;
  }

  private async pass(turn: MqRelayTurn): Promise<void> {
    const pass = new RelayPass(turn, (event) => this.send(event), Date.now());
    this.latestPass = pass.run();
    await this.latestPass;
    const [failure, ...others] = pass.failures;
    if (!failure) return;
    const subject = `Event ${failure.id} ${others.length > 0 ? `and ${others.length} more are` : 'is'}`;
    this.warn(`${subject} kept in the outbox, to be tried again: ${failure.error}`, failure.error);
  }

  private async send(event: MqEventContent): Promise<SendOutcome> {
    const { publishing, settings } = this.runtime;
    const { connection, problem } = publishing;
    if (!connection || problem) return 'interrupted';
    try {
      const message = messageToSend(event, connection.extended);
      await this.publisher.publish(message, Math.min(settings.publishTimeoutMs, MAX_CONFIRM_MS));
      return 'confirmed';
    } catch (error) {
      if (publishing.problem || publishing.closed) return 'interrupted';
      return { error: toAscii(messageOf(error).slice(0, MAX_ERROR_CHARS)) };
    }
  }

  /** A cause that goes on is told only now and then. */
  private warn(text: string, cause: string = text): void {
    const atMs = performance.now();
    if (this.isStopped || (cause === this.warned.cause && atMs - this.warned.atMs < REMINDER_MS)) return;
    this.warned = { cause, atMs };
    this.log.warn(text);
  }
}
