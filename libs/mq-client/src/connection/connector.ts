import { EventEmitter } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import type { LoggerService } from '@nestjs/common';
import { BehaviorSubject } from 'rxjs';
import type { Settings } from '../settings.js';
import { messageOf } from '../text.js';
import { Connection } from './connection.js';
import type { HeartbeatThread } from './heartbeat-thread.js';

const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2_000;
const REMINDER_MS = 30_000;
const MAX_LEARNED_NODES = 100;

/** The values of Nest's `RmqStatus`. */
export type MqStatus = 'connected' | 'disconnected' | 'blocked' | 'unblocked';

interface ConnectorEvents {
  connect: [connection: Connection];
  disconnect: [cause: Error];
  blocked: [reason: string];
  unblocked: [];
  /** The first connection failed in a way that waiting does not cure. */
  refused: [error: Error];
}

/** The wait before the next try. Half of it is random, so that apps that lost one broker do not return together. */
export function backoffMs(failures: number): number {
  return (Math.min(FIRST_BACKOFF_MS * 2 ** failures, MAX_BACKOFF_MS) * (1 + Math.random())) / 2;
}

/** Keeps a connection to one of the broker's addresses, from `start` until `close`. */
export class Connector extends EventEmitter<ConnectorEvents> {
  readonly status = new BehaviorSubject<MqStatus>('disconnected');
  connection: Connection | undefined;
  /** The present connection or, during an outage, the one that was lost. */
  latest: Connection | undefined;
  /** Why the connection cannot be used at the moment, or `undefined` if it can. */
  problem: string | undefined = 'not connected yet';
  /** Set at shutdown to silence warnings, since an embedded broker may close before the library does. */
  expectsLoss = false;
  private readonly closing = new AbortController();
  private running: Promise<void> | undefined;
  private learnedUrls: URL[] = [];
  private warned = { text: '', atMs: 0 };

  constructor(
    private readonly role: string,
    private readonly settings: Settings,
    private readonly log: LoggerService,
    private readonly heartbeats: HeartbeatThread,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get closed(): boolean {
    return this.closing.signal.aborted;
  }

  start(): void {
    this.running ??= this.run();
  }

  /** Resolves with the connection, waiting for one if need be. */
  ready(timeoutMs: number): Promise<Connection> {
    if (this.closed) return Promise.reject(new Error('the app has shut down'));
    if (this.connection?.open) return Promise.resolve(this.connection);
    this.start();
    return new Promise((resolve, reject) => {
      const forget = (): void => {
        clearTimeout(timer);
        this.off('connect', succeed).off('refused', fail);
      };
      const succeed = (connection: Connection): void => (forget(), resolve(connection));
      const fail = (error: Error): void => (forget(), reject(error));
      const timer = setTimeout(
        () => fail(new Error(`No connection to the broker within ${timeoutMs} ms: ${this.problem}`)),
        timeoutMs,
      );
      this.on('connect', succeed).on('refused', fail);
    });
  }

  async close(): Promise<void> {
    this.expectsLoss = true;
    this.closing.abort();
    this.emit('refused', new Error('the app has shut down'));
    await this.connection?.close();
    await this.running;
    this.status.complete();
  }

  private async run(): Promise<void> {
    for (let failures = 0; !this.closed; failures++) {
      const connection = await this.connectToAny();
      if (connection instanceof Error) {
        this.running = undefined;
        return void this.emit('refused', connection);
      }
      if (connection) {
        await (this.closed ? connection.close() : this.serve(connection));
        failures = 0;
      }
      await pause(backoffMs(failures), undefined, { signal: this.closing.signal }).catch(() => undefined);
    }
  }

  private async connectToAny(): Promise<Connection | Error | undefined> {
    const problems: string[] = [];
    for (const url of [...this.settings.urls, ...this.learnedUrls]) {
      try {
        const connection = await Connection.open(
          url,
          this.role,
          this.settings,
          this.heartbeats,
          this.closing.signal,
        );
        this.learnNodes(url, connection.nodes);
        return connection;
      } catch (cause) {
        if (this.closed) return undefined;
        const refusal = explainRefusal(url, cause);
        problems.push(`${url.host}: ${refusal ?? messageOf(cause)}`);
        this.problem = problems.join('; ');
        // A refusal fails the boot. An app that does not wait for the broker has no boot left to fail.
        if (refusal && !this.latest && this.settings.waitForBroker)
          return new Error(`Cannot connect to ${problems.at(-1)}`, { cause });
      }
    }
    this.warn(`Cannot connect to the broker (${this.role}), and will keep trying: ${this.problem}`);
    return undefined;
  }

  private learnNodes(source: URL, nodes: readonly string[]): void {
    this.learnedUrls = nodes
      .slice(0, MAX_LEARNED_NODES)
      .filter((host) => !this.settings.urls.some((url) => url.host === host))
      .map((host) => Object.assign(new URL(source), { host }));
  }

  private async serve(connection: Connection): Promise<void> {
    if (this.warned.text) this.log.log(`Connected to the broker (${this.role})`);
    this.warned.text = '';
    this.latest = connection;
    this.connection = connection;
    connection.model.on('blocked', (reason) => {
      this.change('blocked', `the broker blocks publishers: ${reason}`);
      this.log.warn(`The broker blocks publishers: ${reason}`);
      this.emit('blocked', reason);
    });
    connection.model.on('unblocked', () => {
      this.change('unblocked', undefined);
      this.emit('unblocked');
    });
    this.change('connected', undefined);
    this.emit('connect', connection);
    const cause = await connection.ended;
    this.connection = undefined;
    this.change('disconnected', `the connection was lost: ${messageOf(cause)}`);
    this.warn(`Lost the connection to the broker (${this.role}): ${messageOf(cause)}`);
    this.emit('disconnect', new Error(messageOf(cause), { cause }));
  }

  private change(status: MqStatus, problem: string | undefined): void {
    this.problem = problem;
    this.status.next(status);
  }

  private warn(text: string): void {
    const atMs = performance.now();
    if (this.expectsLoss || (text === this.warned.text && atMs - this.warned.atMs < REMINDER_MS)) return;
    this.warned = { text, atMs };
    this.log.warn(text);
  }
}

/** amqplib reports the handshake's refusals as text only, and drops the broker's reason for the second. */
function explainRefusal(url: URL, cause: unknown): string | undefined {
  const message = messageOf(cause);
  if (message.includes('ACCESS-REFUSED'))
    return `the login was refused; check the user and password (${message})`;
  if (message.includes('Expected ConnectionOpenOk')) {
    return `the virtual host "${url.pathname.slice(1) || '/'}" does not exist, or this user may not open it`;
  }
  const { code } = Object(cause) as { code?: unknown };
  return /CERT|UNABLE_TO_VERIFY/.test(String(code)) ? `TLS failed: ${message}` : undefined;
}
