import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import Denque from 'denque';
import type { Acceptance } from '../../broker/api/types.js';
import { OrderedConfirms } from '../../broker/sessions/ordered-confirms.js';
import type { BrokerClient } from '../../broker/api/broker-client.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { Gateway, GatewayLogin } from '../../plugins/plugin.js';
import { type FrameSplitter, FrameInput } from './frame-input.js';
import { type LivenessRule, watchLiveness } from './liveness.js';
import type { ProtocolResources } from './protocol-resources.js';
import { ClientSocket, type SocketHandler } from './client-socket.js';

/** A client that gives no name is this user, who may log in from loopback only. */
const ANONYMOUS = { username: 'guest', password: 'guest' };

/** One client's input may take this long before the others get a turn. A frame can be small and yet reach many queues. */
const MAX_TURN_MS = 5;
/** Input waits while this many replies are waiting for the disk. */
const MAX_WAITING_REPLIES = 16_384;

type Reply = (accepted: boolean) => void;

/** What the connections of MQTT and STOMP share: frames and replies in order, the login, and the handling of errors. */
export abstract class ProtocolConnection implements SocketHandler, FrameSplitter {
  readonly socket: ClientSocket;
  /** Once this is set, no more input is handled, but replies that wait for the disk are still sent. */
  closing = false;
  protected client: BrokerClient | undefined = undefined;
  private readonly replies = new Denque<Reply>();
  private readonly confirms = new OrderedConfirms((_last, count, accepted) =>
    this.sendReplies(count, accepted),
  );
  private readonly input = new FrameInput(this);
  private turnEndsAtMs: number | undefined = undefined;
  private stopWatching: (() => void) | undefined = undefined;

  constructor(
    stream: Duplex,
    readonly gateway: Gateway,
    private readonly resources: ProtocolResources,
  ) {
    this.socket = new ClientSocket(stream, resources.pool, this);
  }

  abstract cut(bytes: Buffer, start: number): number;
  /** Tells the client why it is about to be closed, and returns the reason for the log. */
  protected abstract sendError(error: unknown): string;

  get held(): boolean {
    return this.socket.held || this.closing || this.mustPause;
  }

  get unfinishedBytes(): number {
    return this.input.partialSize;
  }

  consume(chunk: Buffer): number {
    if (this.closing) return chunk.length;
    if (this.turnEndsAtMs === undefined) {
      this.turnEndsAtMs = performance.now() + MAX_TURN_MS;
      setImmediate(() => (this.turnEndsAtMs = undefined));
    }
    const used = this.input.read(chunk);
    if (used < chunk.length && !this.socket.held && this.mustPause)
      this.socket.hold(this.replies.length < MAX_WAITING_REPLIES ? nextTurn() : this.confirms.drain());
    return used;
  }

  drained(): void {
    this.client?.resume();
  }

  closed(): void {
    this.closing = true;
    this.stopWatching?.();
    void this.client?.close({ lost: true });
  }

  /** Ends the connection, after the replies to what it sent before the error. */
  failed(error: unknown): void {
    if (this.closing) return;
    this.closing = true;
    this.replyAfter(true, () => this.abort(error));
  }

  /** Ends the connection now, ahead of any reply that still waits. */
  abort(error: unknown): void {
    if (!this.socket.stream.writable) return this.socket.end();
    const reason = this.sendError(error);
    if (!(error instanceof BrokerError && error.code === 'CONNECTION_FORCED'))
      this.gateway.warn(`it was closed: ${reason}`);
    this.socket.end();
  }

  /** Ends a connection that the client has asked to end, after the replies that it is owed. */
  leave(): void {
    this.closing = true;
    const finish = (): void => {
      void this.client?.close();
      this.socket.end();
    };
    this.socket.hold(this.confirms.drain().then(finish));
  }

  /** To be called after an `await`, before anything is made that closing would have to undo. */
  requireOpen(): void {
    if (this.closing) throw new BrokerError('CONNECTION_FORCED', 'the connection has closed');
  }

  /** Calls `reply` once the outcome is known, and after the replies to all earlier requests. */
  replyAfter(acceptance: Acceptance, reply: Reply): void {
    if (this.replies.isEmpty() && typeof acceptance === 'boolean') return reply(acceptance);
    this.replies.push(reply);
    this.confirms.add(acceptance);
  }

  /** Runs `publish` now, or holds all input until publishers are unblocked. */
  whenUnblocked(publish: () => void | Promise<void>): void | Promise<void> {
    const { connection } = this.client!;
    if (connection.publishGate.checkOpen()) return publish();
    this.socket.whenUnblocked(connection, () => (this.closing ? undefined : publish()));
  }

  async logIn(login: GatewayLogin): Promise<BrokerClient> {
    const isAnonymous = login.username === undefined && this.gateway.certifiedName === undefined;
    this.client = await this.gateway.logIn({
      ...login,
      ...(isAnonymous && ANONYMOUS),
      shared: this.resources,
      ready: () => this.takesDeliveries(),
      evicted: (reason) => {
        // The client is not to blame, so its deliveries count no failed attempt.
        void this.client?.close();
        this.abort(new BrokerError('CONNECTION_FORCED', reason));
      },
    });
    this.requireOpen();
    this.socket.drawOn(this.client.connection.vhost.context.memory, (text) => this.gateway.warn(text));
    return this.client;
  }

  watch(rule: LivenessRule): void {
    this.requireOpen();
    this.stopWatching = watchLiveness(this.socket, rule);
  }

  protected takesDeliveries(): boolean {
    return this.socket.output.writable;
  }

  private get mustPause(): boolean {
    return this.replies.length >= MAX_WAITING_REPLIES || performance.now() >= (this.turnEndsAtMs ?? Infinity);
  }

  private sendReplies(count: number, accepted: boolean): void {
    for (let left = count; left > 0; left--) {
      try {
        this.replies.shift()!(accepted);
      } catch (error) {
        this.failed(error);
      }
    }
  }
}
