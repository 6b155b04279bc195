import type { Channel, Message } from 'amqplib';

export const SETTLE_EXCHANGE = 'amq.nestmq.settle';
const NO_BODY = Buffer.alloc(0);

export interface QueueDescription {
  /** What the queue's argument, its policy or the broker's setting makes it. */
  readonly consumerTimeoutMs: number;
  readonly arguments: Record<string, unknown>;
  /** The broker is a `TestBroker`, whose time need not be this process's. */
  readonly hasMovableClock: boolean;
}

export function hasCapability({ connection }: Pick<Channel, 'connection'>, name: string): boolean {
  const { capabilities } = connection.serverProperties as { capabilities?: Record<string, unknown> };
  return capabilities?.[name] === true;
}

/** Whether the broker can defer, release and touch a delivery, follow a changing prefetch, and describe a queue. */
export function supportsLongJobs(channel: Pick<Channel, 'connection'>): boolean {
  return hasCapability(channel, 'nestmq.long-jobs');
}

export function sendSettle(
  channel: Channel,
  { fields }: Message,
  headers: Record<string, unknown>,
  body: Buffer = NO_BODY,
): void {
  channel.publish(SETTLE_EXCHANGE, '', body, {
    headers: { 'x-delivery-tag': fields.deliveryTag, ...headers },
  });
}

/** Resolves with `undefined` on a broker that cannot say. */
export async function describeQueue(channel: Channel, queue: string): Promise<QueueDescription | undefined> {
  if (!supportsLongJobs(channel)) return undefined;
  const answer = await ask(channel, '', { 'x-describe-queue': queue });
  return {
    consumerTimeoutMs: answer['x-consumer-timeout'] as number,
    arguments: answer['x-arguments'] as Record<string, unknown>,
    hasMovableClock: answer['x-movable-clock'] === true,
  };
}

/** The exchanges whose bindings bring such a message into the queue. */
export async function traceRoute(
  channel: Channel,
  queue: string,
  {
    exchange,
    routingKey,
    headers,
  }: { exchange: string; routingKey: string; headers: Record<string, unknown> },
): Promise<string[]> {
  const question = { ...headers, 'x-describe-queue': queue, 'x-routed-from': exchange };
  return (await ask(channel, routingKey, question))['x-routed-by'] as string[];
}

/** The channel must not be asked twice at once. */
function ask(channel: Channel, routingKey: string, headers: object): Promise<Record<string, unknown>> {
  channel.publish(SETTLE_EXCHANGE, routingKey, NO_BODY, { mandatory: true, headers });
  return new Promise((resolve, reject) => {
    const stopListening = (): void =>
      void channel.off('return', answer).off('error', fail).off('close', fail);
    const answer = ({ properties }: Message): void => {
      stopListening();
      resolve(properties.headers ?? {});
    };
    const fail = (error: unknown = new Error('the channel closed')): void => {
      stopListening();
      reject(error);
    };
    channel.on('return', answer).on('error', fail).on('close', fail);
  });
}
