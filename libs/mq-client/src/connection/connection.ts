import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Channel, ChannelModel, ConfirmChannel } from 'amqplib';
import { setImmediate } from '../event-loop.js';
import type { Settings } from '../settings.js';
import { within } from '../within.js';
import { hasCapability } from './extensions.js';
import { shakeHands } from './handshake.js';
import type { HeartbeatThread } from './heartbeat-thread.js';

const CLOSE_TIMEOUT_MS = 2_000;
const RABBITMQ_MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
const UNREADABLE_FRAME_CODES = new Set<number | undefined>([501, 502]);

interface ServerProperties {
  'nestmq.max-message-bytes'?: number;
  'nestmq.nodes'?: unknown;
}

/** The broker's reply code, if `error` is its refusal of an operation, and not a lost connection. */
export function refusalCode(error: unknown): number | undefined {
  const { code } = Object(error) as { code?: unknown };
  return typeof code === 'number' ? code : undefined;
}

/** One connection, from its handshake to its end. */
export class Connection {
  readonly id = randomUUID();
  /** Whether the broker has NestMQ's extensions. */
  readonly extended: boolean;
  /** Whether the broker has limits, fair keys, and deferrals with a scope. */
  readonly supportsLimits: boolean;
  readonly maxMessageBytes: number;
  /** The `host:port` of each node, if the broker is a cluster. */
  readonly nodes: readonly string[];
  /** Resolves with the cause when the connection ends. */
  readonly ended: Promise<unknown>;
  open = true;
  /** Set, before its channels close, if the broker ends the connection over a frame that it cannot read. */
  frameRefusal: Error | undefined;
  private sideChannel: Channel | undefined;
  private sideWork: Promise<unknown> = Promise.resolve();

  private constructor(
    readonly model: ChannelModel,
    settings: Settings,
    /** Aborting it destroys the socket. */
    private readonly socket: AbortController,
  ) {
    const server = model.connection.serverProperties as ServerProperties;
    const nodes = server['nestmq.nodes'];
    this.extended = hasCapability(model, 'nestmq.extensions');
    this.supportsLimits = hasCapability(model, 'nestmq.limits');
    this.maxMessageBytes =
      settings.maxMessageBytes ?? server['nestmq.max-message-bytes'] ?? RABBITMQ_MAX_MESSAGE_BYTES;
    this.nodes = Array.isArray(nodes) ? nodes.map(String) : [];
    model.on('error', (error) => {
      this.open = false;
      if (UNREADABLE_FRAME_CODES.has(refusalCode(error))) this.frameRefusal = error;
    });
    this.ended = new Promise((resolve) =>
      model.on('close', (cause) => {
        this.open = false;
        // amqplib only half-closes, which a silent peer never answers.
        setImmediate(() => socket.abort());
        resolve(cause ?? 'closed');
      }),
    );
  }

  /** `signal` gives up on a handshake, and has no effect after it. */
  static async open(
    url: URL,
    role: string,
    settings: Settings,
    heartbeats: HeartbeatThread,
    signal: AbortSignal,
  ): Promise<Connection> {
    const socket = new AbortController();
    const abort = (): void => socket.abort();
    signal.addEventListener('abort', abort);
    try {
      const model = await shakeHands(url, `${settings.name} (${role})`, settings, heartbeats, socket);
      return new Connection(model, settings, socket);
    } finally {
      signal.removeEventListener('abort', abort);
    }
  }

  async channel(): Promise<Channel> {
    return this.adopt(await this.model.createChannel());
  }

  async confirmChannel(): Promise<ConfirmChannel> {
    return this.adopt(await this.model.createConfirmChannel());
  }

  /** Runs declarations one at a time, on a channel that a refusal may close without harm to others. */
  declare<Result>(work: (channel: Channel) => Promise<Result>): Promise<Result> {
    const result = this.sideWork.then(async () => {
      this.sideChannel ??= (await this.channel()).on('close', () => (this.sideChannel = undefined));
      try {
        return await work(this.sideChannel);
      } catch (error) {
        // After a request that it could not encode, amqplib waits for the answer for ever.
        if (this.sideChannel) await within(CLOSE_TIMEOUT_MS, this.sideChannel.close());
        this.sideChannel = undefined;
        throw error;
      }
    });
    this.sideWork = result.catch(() => undefined);
    return result;
  }

  async close(): Promise<void> {
    // amqplib sends a close at once, ahead of the frames that its channels have queued for the next turn.
    await nextTurn();
    await nextTurn();
    if (!(await within(CLOSE_TIMEOUT_MS, this.model.close()))) this.socket.abort();
  }

  /** One read can both open a channel and end the connection, before anyone listens for its close. */
  private adopt<Opened extends Channel>(channel: Opened): Opened {
    if (!this.open) throw new Error('the connection was lost');
    return channel.on('error', () => undefined);
  }
}
