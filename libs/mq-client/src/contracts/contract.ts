import type { MqAddress, MqConsumerOptions, MqPublishOptions } from '../options.js';
import { quote } from '../text.js';
import type { Schema } from './schema.js';

export const VERSION_HEADER = 'x-message-version';

/** Each field as a value, or as a function that gives it for one payload. */
export type Computed<Fields, Payload> = {
  [Name in keyof Fields]: Fields[Name] | ((payload: Payload) => Fields[Name]);
};

// oxlint-disable-next-line typescript/no-explicit-any -- only the function itself knows an old version's type
export type Upgrade = (older: any) => unknown;

/** What both ends of a message agree on. */
export interface Terms {
  readonly name: string;
  readonly description: string | undefined;
  readonly schema: Schema;
  readonly reply: Schema | undefined;
  readonly version: number;
  /** By the version that each one takes. It gives the next. */
  readonly upgrade: Readonly<Record<number, Upgrade>>;
  /** Set if the routing key differs from one payload to the next. */
  readonly routingKeyOf: ((payload: never) => string) | undefined;
  readonly options: Computed<MqPublishOptions, never>;
}

/**
 * What `defineMessage` returns: a target that knows its payload's type. A publisher gives `Input` and a handler gets
 * `Output`. The handler returns `ReplyInput` and its caller gets `Reply`.
 */
export type MqContract<
  Input = unknown,
  Output = unknown,
  ReplyInput = unknown,
  Reply = unknown,
> = MqAddress & {
  /** The key is a string, so that a contract from one copy of the library works in another. */
  readonly '~contract': Terms & {
    readonly types?: { input: Input; output: Output; replyInput: ReplyInput; reply: Reply };
  };
};

/** What a handler of this contract gets. */
export type MqPayload<Contract extends MqContract> = NonNullable<Contract['~contract']['types']>['output'];

/** The options of `@MqConsumer` and `MqClient.subscribe`. */
export type HandlerOptions = MqConsumerOptions & { message?: MqContract };

/** A contract's address, of which either `queue` or `exchange` is set. */
export type Address = { readonly [Name in 'queue' | 'exchange' | 'routingKey']?: string };

/** Gives `undefined` for a target that is no contract. */
export function termsOf(target: unknown): Terms | undefined {
  return typeof target === 'object' ? (target as Partial<MqContract> | null)?.['~contract'] : undefined;
}

/** The name in the code of a queue that is given by that name, or by a contract. */
export function queueOf(target: string | MqContract): string {
  const terms = termsOf(target);
  if (!terms) return target as string;
  const { queue } = target as Address;
  if (queue === undefined)
    throw new Error(`${quote(terms.name)} is sent to an exchange, and this needs a queue`);
  return queue;
}

export function compute<Fields extends object>(fields: Computed<Fields, never>, payload: unknown): Fields {
  const values: Record<string, unknown> = {};
  for (const [name, field] of Object.entries(fields))
    values[name] = typeof field === 'function' ? field(payload) : field;
  return values as Fields;
}
