import type { HandlerOptions, MqContract } from '../contracts/contract.js';
import type { HandlerDecorator } from '../contracts/handler-types.js';
import type { MqConsumerOptions } from '../options.js';

const CONSUMERS = 'nestmq:consumers';

export interface ConsumerMark {
  readonly queue: string;
  readonly options: HandlerOptions;
}

type Options<Input, Payload, Reply, Tick> = MqConsumerOptions & {
  message?: MqContract<Input, Payload, Reply>;
  // Shared options of the type `MqConsumerOptions` may have any payload, which is then checked at boot.
  schedule?: { payload?: Tick & NoInfer<unknown extends Tick ? unknown : Input> };
};

/** With no contract, or with options of the type `any`, nothing is known of the payload, and any method will do. */
type Decorator<Payload, Reply, Parameter = Payload> = unknown extends Payload & Reply
  ? MethodDecorator
  : HandlerDecorator<Parameter, Reply>;

/** Makes a controller's method the handler of a queue. Returning acks, and throwing retries. */
export function MqConsumer<Input, Payload, Reply, Tick>(
  queue: string,
  options?: Options<Input, Payload, Reply, Tick> & { batch?: undefined },
): NoInfer<Decorator<Payload, Reply>>;
/** Makes a controller's method the handler of a queue's messages, which it gets as an array. */
export function MqConsumer<Input, Payload, Reply, Tick>(
  queue: string,
  options: Options<Input, Payload, Reply, Tick> & Required<Pick<MqConsumerOptions, 'batch'>>,
): NoInfer<Decorator<Payload, Reply, Payload[]>>;
// The compiler explains a mistake by the last overload, so this one has every option.
/** Makes a controller's method the handler of a queue. Returning acks, and throwing retries. */
export function MqConsumer<Input, Payload, Reply, Tick>(
  queue: string,
  options?: Options<Input, Payload, Reply, Tick>,
): NoInfer<Decorator<Payload, Reply>>;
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
