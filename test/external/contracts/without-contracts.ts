// Ways in which programs without contracts use the library's types. They have to keep compiling. Nothing here runs.
import { applyDecorators } from '@nestjs/common';
import {
  MqClient,
  MqConsumer,
  type MqConsumerOptions,
  MqPublish,
  type MqPublishOptions,
  type MqTarget,
} from 'nestmq/client';

interface Events {
  emails: { to: string };
  counts: number;
}

declare const mq: MqClient;
declare const options: MqConsumerOptions;
const configured = JSON.parse('{}');

export const byName = <Queue extends keyof Events>(queue: Queue, event: Events[Queue]) =>
  mq.publish(queue, event);
export const byTarget = <Target extends MqTarget>(target: Target, event: unknown) =>
  mq.publish(target, event);
export const forward = (...args: Parameters<MqClient['publish']>): [MqTarget, unknown] => [args[0], args[1]];
export const bound: (target: MqTarget, payload: unknown) => Promise<unknown> = mq.publish.bind(mq);

export async function requests(): Promise<number> {
  const inferred: number = await mq.request('counts', {});
  return inferred + (await mq.request<number>({ exchange: 'shop', routingKey: 'count' }, {}));
}

export async function subscriptions() {
  await mq.subscribe<Events['emails']>('emails', ({ to }) => to, options);
  await mq.subscribe('emails', (emails: Events['emails'][]) => emails.length, { batch: { size: 2 } });
  await mq.subscribe<number>('counts', () => undefined);
  return (await mq.get<number>('counts'))?.payload.toFixed();
}

export const inferredFake: Partial<MqClient> = {
  publish: async (target, payload, given) => ({
    messageId: given?.messageId ?? JSON.stringify([target, payload]),
  }),
  subscribe: (queue, handler, given) => mq.subscribe(queue, handler, given),
};

export class Fake implements Pick<MqClient, 'publish' | 'request'> {
  async publish(_target: MqTarget, _payload: unknown, _options?: MqPublishOptions) {
    return { messageId: 'a' };
  }
  async request<Reply>(_target: MqTarget, payload: unknown) {
    return payload as Reply;
  }
}

export const Worker = (...args: Parameters<typeof MqConsumer>): MethodDecorator =>
  applyDecorators(MqConsumer(...args));
export const Consumes = (...args: Parameters<typeof MqConsumer>) => MqConsumer(...args);
export const asValue: (queue: string, given?: MqConsumerOptions) => MethodDecorator = MqConsumer;
export const Emits = (...args: Parameters<typeof MqPublish>) => MqPublish(...args);

export class Handlers {
  @MqConsumer('emails', options)
  @MqPublish<Events['emails']>({ exchange: 'shop', routingKey: (email) => email.to })
  @MqPublish({ queue: 'counts', orderKey: (email) => email.to })
  async send(_anything: number) {}

  @MqConsumer('counts', configured)
  @MqConsumer('counts', { ...configured, concurrency: 2 })
  @Consumes('counts')
  @MqPublish(configured)
  async count(_count: number) {}
}
