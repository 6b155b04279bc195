import { randomUUID } from 'node:crypto';
import { ClientProxy, type ReadPacket, RmqRecord, type WritePacket } from '@nestjs/microservices';
import type { Message } from 'amqplib';
import type { Observable } from 'rxjs';
import type { MqStatus } from '../connection/connector.js';
import { checkOpaque, toJson } from '../json-serializer.js';
import type { MqRuntime } from '../mq-runtime.js';
import { readLooseBody } from '../read-body.js';
import { compose, type Outgoing } from './outgoing.js';
import { send } from './send.js';

/** Speaks the `{ pattern, data, id }` envelope of Nest's RMQ transport, over the module's connection. */
export class PatternProxy extends ClientProxy {
  constructor(
    private readonly runtime: MqRuntime,
    private readonly queue: string,
  ) {
    super();
  }

  override get status(): Observable<MqStatus> {
    return this.runtime.publishing.status.asObservable();
  }

  /** A publish waits for the connection by itself. */
  async connect(): Promise<void> {
    this.runtime.publishing.start();
  }

  /** The connection is the module's, and closes with the app. */
  close(): void {}

  /** Events of the module's publishing connection: `connect`, `disconnect`, `blocked` and `unblocked`. */
  override on(event: string, listener: Function): void {
    this.runtime.publishing.on(event as 'blocked', (detail) =>
      queueMicrotask(() => listener(event === 'connect' ? undefined : detail)),
    );
  }

  unwrap<Connection>(): Connection {
    return this.runtime.publishing.connection?.model as Connection;
  }

  protected async dispatchEvent<Result>(packet: ReadPacket): Promise<Result> {
    await send(this.runtime, this.envelop(packet));
    return undefined as Result;
  }

  protected publish(packet: ReadPacket, respond: (packet: WritePacket) => void): () => void {
    const { requester, settings, tracing } = this.runtime;
    const message = this.envelop(packet, randomUUID());
    let stopListening!: () => void;
    const converse = (): Promise<void> =>
      new Promise((resolve, reject) => {
        const stop = requester.send(message, settings.requestTimeoutMs, {
          reply(reply) {
            const answer = readAnswer(reply);
            respond(answer);
            return !answer.isDisposed;
          },
          fail: reject,
        });
        stopListening = () => (stop(), resolve());
      });
    tracing.send(message, converse).catch((err: unknown) => respond({ err }));
    return stopListening;
  }

  private envelop({ pattern, data, metadata }: ReadPacket & { metadata?: object }, id?: string): Outgoing {
    const record = data instanceof RmqRecord ? data : new RmqRecord(data);
    const headers = { ...metadata, ...record.options?.headers };
    const { settings, classSerializer } = this.runtime;
    const serialize = (data: unknown): ReturnType<typeof toJson> => {
      checkOpaque(data);
      return toJson({ pattern, data, id });
    };
    const format = {
      settings: { queueNames: settings.queueNames, serializer: { serialize } },
      classSerializer,
    };
    const message = compose(this.queue, record.data, { headers }, format);
    const { properties } = message;
    return {
      ...message,
      properties: {
        ...properties,
        ...record.options,
        headers: properties.headers,
        correlationId: id ?? (record.options as Outgoing['properties'] | undefined)?.correlationId,
      },
    };
  }
}

const PACKET_FIELDS = new Set(['id', 'err', 'response', 'isDisposed', 'status']);

/** A reply that is not one of Nest's packets is the whole answer, even if it has a field called `response`. */
function readAnswer(reply: Message): WritePacket {
  try {
    const { value } = readLooseBody(reply);
    const { err, response, isDisposed } = Object(value) as WritePacket;
    if (err || isDisposed !== undefined) return { err, response, isDisposed: Boolean(isDisposed || err) };
    const isPacket =
      response !== undefined && Object.keys(value as object).every((name) => PACKET_FIELDS.has(name));
    return isPacket ? { response } : { response: value, isDisposed: true };
  } catch (err) {
    return { err, isDisposed: true };
  }
}
