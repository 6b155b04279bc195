import type { Observable } from 'rxjs';
import type { MqContract } from './contract.js';

/** A context or TypeORM's `EntityManager`, told by shape. */
type Injected = { getChannelRef(): unknown } | { getRepository(...args: never[]): unknown };

/** Types cannot see `@Payload()`, so the payload is taken to be the first parameter that is nothing else. */
type PayloadParameter<Args extends unknown[]> = unknown extends Args[0]
  ? unknown
  : [Args[0]] extends [Injected | undefined]
    ? Args extends [unknown, ...infer Rest]
      ? PayloadParameter<Rest>
      : unknown
    : Args[0];

/** What a handler may return, if its contract's reply is `Reply`. */
export type HandlerResult<Reply> = Reply | PromiseLike<Reply | Observable<Reply>> | Observable<Reply>;

/** A method decorator that compiles only on a method that takes `Payload` and returns `Reply`. */
export type HandlerDecorator<Payload, Reply> = <Method extends (...args: never[]) => HandlerResult<Reply>>(
  prototype: object,
  method: string | symbol,
  // Being optional lets the decorator pass Nest's `applyDecorators`.
  descriptor?: TypedPropertyDescriptor<Method> &
    ([Payload] extends [PayloadParameter<Parameters<Method>>]
      ? unknown
      : { 'the first parameter that is no context has to accept the whole payload': Payload }),
) => void;

/** The contract of a subscribed function, whose payload is an array if it takes batches. */
export type SubscribedContract<Payload, Reply> =
  | { message?: undefined }
  | { message: MqContract<unknown, Payload, Reply>; batch?: undefined }
  | {
      message: MqContract<unknown, Payload extends readonly (infer Item)[] ? Item : never, Reply>;
      batch: object;
    };
