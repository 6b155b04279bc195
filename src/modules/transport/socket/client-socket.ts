import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import type { MemoryAccount } from '../../broker/flow/memory-account.js';
import { KIB, MIB } from '../../broker/limits.js';
import type { SessionConnection } from '../../broker/sessions/session.js';
import type { OutputPool } from './output-pool.js';
import { READ_TIMEOUT_MS, SocketMemory } from './socket-memory.js';
import { SocketOutput } from './socket-output.js';

/** While input is held, this much is still read, so that a client that leaves is noticed. */
const MAX_HELD_BYTES = 128 * KIB;
/** A client that sends requests and reads no replies is no longer read from, past this. */
const MAX_UNSENT_BYTES = 64 * MIB;
/** One connection's input may take this long before the others get a turn. */
const MAX_TURN_MS = 1;
/** A client that waits for its turn to send a large message asks again this often. */
const TURN_CHECK_MS = 10;
/** How long a client has to read what was sent last, before its socket is destroyed. */
export const LINGER_MS = 3000;

export interface SocketHandler {
  /** What it holds of messages that have partly arrived. */
  readonly unfinishedBytes: number;
  /** Requests that it works on without holding the input. They are still answered if the client leaves. */
  readonly underWay?: Promise<void>;
  /** Handles input until it is used up or `held` is set, and returns how much it used. */
  consume(chunk: Buffer): number;
  /** Called when `output.writable` is true again. */
  drained(): void;
  /** Called once, after all that arrived has been consumed. */
  closed(): void;
  /** Called with what `consume` threw, or with what a step that held the input rejected with. */
  failed(error: unknown): void;
}

/** A socket with backpressure both ways, for a protocol that handles its input strictly in order. */
export class ClientSocket {
  readonly output: SocketOutput;
  bytesRead = 0;
  /** Set while input waits for an asynchronous step, such as a declaration. */
  held = false;
  private readonly backlog: Buffer[] = [];
  private backlogBytes = 0;
  /** Set for a step that may never end. If the client leaves meanwhile, the socket closes without waiting. */
  private heldIndefinitely = false;
  private holdCount = 0;
  private state: 'open' | 'ended' | 'closed' = 'open';
  private turnMs = 0;
  private memory: SocketMemory | undefined = undefined;
  private onDrained: (() => void) | undefined = undefined;

  constructor(
    readonly stream: Duplex,
    private readonly pool: OutputPool,
    private readonly handler: SocketHandler,
  ) {
    this.output = new SocketOutput(stream, pool, () => {
      this.onDrained?.();
      handler.drained();
    });
    // What a client sent just before it left is still answered.
    stream.allowHalfOpen = true;
    stream.on('data', (chunk: Buffer) => this.receive(chunk));
    for (const event of ['end', 'error', 'close']) stream.on(event, () => this.ended());
  }

  /** From here on, what the socket holds counts in the broker's account. */
  drawOn(account: MemoryAccount, warn: (text: string) => void): void {
    if (this.stream.destroyed) return;
    const memory = new SocketMemory(account, () => {
      warn(
        `it was dropped: it left a large message unread for ${READ_TIMEOUT_MS / 1000} s, while others waited for that memory`,
      );
      this.destroy();
    });
    this.memory = this.output.memory = memory;
    this.stream.once('close', () => memory.close());
  }

  /** Handles no further input until `step` has settled, and every step that it has held the input for in turn. */
  hold(step: Promise<unknown>, indefinitely: boolean = false): void {
    this.held = true;
    this.holdCount++;
    this.heldIndefinitely = indefinitely;
    void step
      .catch((error: unknown) => this.handler.failed(error))
      .then(() => {
        if (--this.holdCount > 0) return;
        this.held = this.heldIndefinitely = false;
        this.work();
      });
  }

  /** Calls `publish` once the connection may publish, and handles no further input until it is done. */
  whenUnblocked(connection: SessionConnection, publish: () => void | Promise<void>): void {
    const step = connection.publishGate.pass(() => (connection.state === 'closed' ? undefined : publish()));
    // A wait for the disk is short, so what a client sent before it left still counts. An alarm may never end.
    if (step) this.hold(step, connection.state === 'blocked');
  }

  /** Sends what is pending, and ignores all further input. */
  end(): void {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.backlog.length = 0;
    this.handler.closed();
    this.output.flush();
    // Unread input would make the system reset the connection, and discard what we sent last.
    this.stream.resume().end();
    const linger = setTimeout(() => this.stream.destroy(), LINGER_MS).unref();
    this.stream.once('close', () => clearTimeout(linger));
  }

  destroy(): void {
    this.end();
    this.stream.destroy();
  }

  private receive(chunk: Buffer): void {
    if (this.state === 'closed') return;
    this.bytesRead += chunk.length;
    this.backlog.push(chunk);
    this.backlogBytes += chunk.length;
    this.work();
  }

  private ended(): void {
    if (this.state === 'open') this.state = 'ended';
    if (this.state === 'closed') this.work();
    else this.pool.closings.run(() => this.work());
  }

  private work(): void {
    // A finished message counts for as long as it waits to be published.
    if (!this.held) this.countUnfinished();
    while (!this.held && this.backlog.length > 0) this.consumeNext();
    if (this.state === 'ended' && !this.held && this.handler.underWay) this.hold(this.handler.underWay);
    if (this.state === 'ended' && (!this.held || this.heldIndefinitely)) this.end();
    else if (this.backlogBytes >= MAX_HELD_BYTES && this.state === 'open') this.stream.pause();
    else if (this.stream.isPaused()) this.stream.resume();
  }

  private countUnfinished(): void {
    try {
      this.memory?.setUnfinished(this.state === 'closed' ? 0 : this.handler.unfinishedBytes);
    } catch (error) {
      this.handler.failed(error);
    }
  }

  private consumeNext(): void {
    if (this.memory && !this.memory.mayRead()) return this.hold(pause(TURN_CHECK_MS));
    if (this.output.unsentBytes > MAX_UNSENT_BYTES) {
      return this.hold(new Promise<void>((resolve) => (this.onDrained = resolve)), true);
    }
    if (this.turnMs >= MAX_TURN_MS) {
      this.turnMs = 0;
      return this.hold(new Promise(setImmediate));
    }
    const chunk = this.backlog.shift()!;
    const startedAtMs = chunk.length > 4 * KIB ? performance.now() : undefined;
    let used = chunk.length;
    try {
      used = this.handler.consume(chunk);
    } catch (error) {
      this.handler.failed(error);
    }
    if (used < chunk.length && this.state !== 'closed') this.backlog.unshift(chunk.subarray(used));
    this.backlogBytes -= used;
    if (!this.held) this.countUnfinished();
    if (startedAtMs !== undefined) this.turnMs += performance.now() - startedAtMs;
  }
}
