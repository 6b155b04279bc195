import { setTimeout as pause } from 'node:timers/promises';
import type { Channel, Message } from 'amqplib';
import { Deadline } from '../deadline.js';
import { MqOperationError } from '../errors.js';
import type { Settings } from '../settings.js';
import { messageOf, quote } from '../text.js';
import type { Connection } from './connection.js';
import { backoffMs, type Connector } from './connector.js';
import { hasCapability, SETTLE_EXCHANGE } from './extensions.js';

/** The broker's code for a refusal that may pass, such as while a queue moves to another node. */
const PASSING = 'RESOURCE_ERROR';

export interface OperationCall {
  /** What the user called, by which errors name it. */
  readonly feature: string;
  /** The queue's full name. */
  readonly queue: string;
  readonly operation: string;
  readonly request: object;
  /** @default the module's `publishTimeoutMs` */
  readonly timeoutMs?: number;
}

/** Calls operations on queues. One whose outcome is unknown is sent again, so each has to be safe to repeat. */
export class Operations {
  private readonly channels = new WeakMap<Connection, Promise<Channel>>();
  private readonly open = new Map<string, (outcome: Message | Error) => void>();
  private lastId = 0;

  constructor(
    private readonly connector: Connector,
    private readonly settings: Settings,
  ) {}

  /** Rejects with `MqOperationError`. */
  async call<Answer>(call: OperationCall): Promise<Answer> {
    const { timeoutMs = this.settings.publishTimeoutMs } = call;
    const body = Buffer.from(JSON.stringify(call.request));
    const untilMs = performance.now() + timeoutMs;
    const failure = (reason: string, code: string): MqOperationError =>
      new MqOperationError(`${call.feature} failed for the queue ${quote(call.queue)}: ${reason}`, code);
    for (let failures = 0; ; failures++) {
      try {
        return (await this.attempt(call, body, untilMs)) as Answer;
      } catch (error) {
        if (error instanceof MqOperationError && error.code !== PASSING)
          throw failure(error.message, error.code);
        if (this.connector.closed) throw failure('the app has shut down', 'CLOSED');
        const pauseMs = backoffMs(failures);
        if (performance.now() + pauseMs >= untilMs)
          throw failure(`no answer within ${timeoutMs} ms (${messageOf(error)})`, 'TIMEOUT');
        await pause(pauseMs);
      }
    }
  }

  private async attempt(
    { queue, operation }: OperationCall,
    body: Buffer,
    untilMs: number,
  ): Promise<unknown> {
    const connection = await this.connector.ready(Math.ceil(Math.max(untilMs - performance.now(), 1)));
    if (!hasCapability(connection.model, 'nestmq.operations'))
      throw new MqOperationError(
        'it needs NestMQ, and this broker is another, or an older one',
        'NOT_IMPLEMENTED',
      );
    // A larger one would close the channel, and with it the other calls.
    if (body.length > connection.maxMessageBytes) {
      const reason = `its ${body.length} bytes are over the limit of ${connection.maxMessageBytes}`;
      throw new MqOperationError(reason, 'PRECONDITION_FAILED');
    }
    const correlationId = String(++this.lastId);
    const outcome = await new Promise<Message | Error>((resolve) => {
      const end = (result: Message | Error): void => {
        this.open.delete(correlationId);
        deadline.cancel();
        resolve(result);
      };
      const deadline = new Deadline(untilMs - performance.now(), () =>
        end(new Error('the broker is slow to answer')),
      );
      const options = { mandatory: true, correlationId, headers: { 'x-operation': operation } };
      this.open.set(correlationId, end);
      this.channelOf(connection)
        .then((channel) => channel.publish(SETTLE_EXCHANGE, queue, body, options))
        .catch((error: unknown) => end(new Error(messageOf(error))));
    });
    if (outcome instanceof Error) throw outcome;
    const answer: unknown = JSON.parse(outcome.content.toString());
    const code = outcome.properties.headers?.['x-refusal'] as string | undefined;
    if (code !== undefined) throw new MqOperationError((answer as { message: string }).message, code);
    return answer;
  }

  private channelOf(connection: Connection): Promise<Channel> {
    let opening = this.channels.get(connection);
    if (!opening) {
      const lose = (): void => {
        this.channels.delete(connection);
        for (const end of this.open.values()) end(new Error('the connection was lost'));
      };
      const receive = (answer: Message): void =>
        this.open.get(answer.properties.correlationId as string)?.(answer);
      opening = connection.channel().then((channel) => channel.on('return', receive).on('close', lose));
      opening.catch(lose);
      this.channels.set(connection, opening);
    }
    return opening;
  }
}
