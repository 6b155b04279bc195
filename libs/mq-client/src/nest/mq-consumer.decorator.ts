import type { HandlerOptions, MqContract } from '../contracts/contract.js';
import type { HandlerDecorator } from '../contracts/handler-types.js';
import type { MqConsumerOptions } from '../options.js';

const CONSUMERS = 'nestmq:consumers';

export interface ConsumerMark {
  readonly queue: string;
  readonly options: HandlerOptions;
}

interface ByContract<Input, Payload, Reply> {
  message: MqContract<Input, Payload, Reply>;
  schedule?: { payload?: NoInfer<Input> };
}

type BatchOptions = MqConsumerOptions & Required<Pick<MqConsumerOptions, 'batch'>>;

/** Makes a controller's method the handler of a contract's messages, which it gets as an array. */
export function MqConsumer<Input, Payload, Reply>(
  queue: string,
  options: BatchOptions & ByContract<Input, Payload, Reply>,
): HandlerDecorator<Payload[], Reply>;
/** Makes a controller's method the handler of a contract's messages, and binds the queue to get them. */
export function MqConsumer<Input, Payload, Reply>(
  queue: string,
  options: MqConsumerOptions & ByContract<Input, Payload, Reply>,
): HandlerDecorator<Payload, Reply>;
/** Makes a controller's method the handler of a queue. Returning acks, and throwing retries. */
export function MqConsumer(queue: string, options?: MqConsumerOptions): MethodDecorator;
export function MqConsumer(
  queue: string,
  options: HandlerOptions = {},
): (prototype: object, method: string | symbol) => void {
  // The mark is kept under the method's name, which outlasts any decorator that replaces the function.
  return (prototype, method) => {
    const earlier = (Reflect.getOwnMetadata(CONSUMERS, prototype, method) ?? []) as ConsumerMark[];
    Reflect.defineMetadata(CONSUMERS, [...earlier, { queue, options }], prototype, method);
  };
}

/** As with Nest's own decorators, an inherited method keeps its marks, and an override has only its own. */
export function consumerMarksOf(prototype: object, method: string): ConsumerMark[] {
  let owner = prototype;
  while (!Object.hasOwn(owner, method) && !Reflect.hasOwnMetadata(CONSUMERS, owner, method))
    owner = Object.getPrototypeOf(owner) as object;
  return (Reflect.getOwnMetadata(CONSUMERS, owner, method) ?? []) as ConsumerMark[];
}

/** Whether the method is no handler, and replaces one that is. */
export function overridesConsumer(prototype: object, method: string): boolean {
  return Reflect.hasMetadata(CONSUMERS, prototype, method) && consumerMarksOf(prototype, method).length === 0;
}
