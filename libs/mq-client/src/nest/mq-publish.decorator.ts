import { createHash } from 'node:crypto';
import { invalid } from '../checks.js';
import { type Computed, compute, type MqContract, termsOf } from '../contracts/contract.js';
import type { MqClient } from '../mq-client.js';
import { PUBLISH_DECORATOR_OPTIONS } from '../option-tables.js';
import type { MqAddress, MqModuleOptions, MqPublishOptions } from '../options.js';
import { InjectMqClient } from './inject-mq-client.decorator.js';
import { type Invocation, invocations } from './invocation.js';
import { copyMetadata } from './metadata.js';

const PUBLISHES = 'nestmq:publishes';

type PublishOptions<Result> = Computed<MqPublishOptions, Result> & Pick<MqModuleOptions, 'connection'>;

type PublishSpec<Result> = PublishOptions<Result> &
  ({ queue: string } | ({ exchange: string } & Computed<{ routingKey?: string }, Result>));

type AsyncMethod<Result = unknown> = (...args: never[]) => Promise<Result>;

/** What one `@MqPublish` was given. `spec` has the options, and the target too unless that is a contract. */
export interface PublishMark {
  readonly connection: string | undefined;
  readonly contract: MqContract | undefined;
  readonly spec: object;
}

type AsyncMethodDecorator<Result = unknown> = <Method extends AsyncMethod<Result>>(
  prototype: object,
  method: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Publishes what the method resolves to, unless that is `undefined` or `null`, by a contract. */
export function MqPublish<Input>(
  message: MqContract<Input>,
  options?: PublishOptions<NoInfer<Input>>,
): AsyncMethodDecorator<Input | undefined | null>;
/** Publishes what the method resolves to, unless that is `undefined` or `null`, and waits for the confirm. */
// oxlint-disable-next-line typescript/no-explicit-any -- a decorator's argument cannot learn its method's type
export function MqPublish<Result = any>(target: string | PublishSpec<Result>): AsyncMethodDecorator;
export function MqPublish(
  target: string | PublishSpec<never>,
  given?: PublishOptions<never>,
): AsyncMethodDecorator {
  // An import cycle leaves a contract undefined.
  if (target === undefined)
    throw invalid('the target of @MqPublish', 'a queue, an address or a contract', target);
  const terms = termsOf(target);
  const contract = terms && (target as MqContract);
  const { connection, ...spec }: PublishOptions<never> & { queue?: string } = contract
    ? { ...given }
    : typeof target === 'string'
      ? { queue: target }
      : target;
  const clientKey = Symbol.for(`nestmq:client:${connection ?? ''}`);
  // Any other option is reported at boot.
  const known = Object.fromEntries(
    Object.entries(spec).filter(([option]) => option in PUBLISH_DECORATOR_OPTIONS.names),
  );
  return (prototype, method, descriptor) => {
    const original = descriptor.value!;
    const name = `${prototype.constructor.name}.${String(method)}`;
    // Two outputs of one method may meet in a queue, where one must not pass for a repeat of the other.
    const earlier = (Reflect.getOwnMetadata(PUBLISHES, prototype, method) ?? []) as PublishMark[];
    const output = earlier.length === 0 ? name : `${name}#${earlier.length}`;

    async function publishing(
      this: Record<symbol, MqClient> | undefined,
      ...args: never[]
    ): Promise<unknown> {
      const client = this?.[clientKey];
      if (!client) {
        throw new Error(
          `${name} has @MqPublish, so Nest has to create its instance, in an app with MqModule`,
        );
      }
      const invocation = invocations.getStore();
      const input = invocation?.isOf(this, method) ? invocation : undefined;
      let confirmed = false;
      input?.holdAcks();
      try {
        const result = await original.apply(this, args);
        if (result !== undefined && result !== null) {
          const options = compute<object>(known, result) as MqAddress & MqPublishOptions;
          options.messageId ??= options.properties?.messageId;
          if (input && !terms?.options.messageId) options.messageId ??= deriveId(input, output);
          await client.publish(contract ?? options, result, options);
        }
        confirmed = true;
        return result;
      } finally {
        input?.releaseAcks(confirmed);
      }
    }

    copyMetadata(original, publishing);
    descriptor.value = publishing as AsyncMethod as typeof original;
    InjectMqClient(connection)(prototype, clientKey);
    Reflect.defineMetadata(PUBLISHES, [...earlier, { connection, contract, spec }], prototype, method);
  };
}

/** The arguments of a method's `@MqPublish` decorators. */
export function publishMarksOf(prototype: object, method: string): PublishMark[] {
  return (Reflect.getMetadata(PUBLISHES, prototype, method) ?? []) as PublishMark[];
}

/** A UUID of version 8, the same whenever this handler is given these messages. */
function deriveId({ deliveries }: Invocation, handler: string): string | undefined {
  const ids = deliveries.map(({ messageId }) => messageId);
  if (ids.includes(undefined)) return undefined;
  const source = JSON.stringify([deliveries[0]!.source.queue, handler, ids]);
  const digest = createHash('sha256').update(source).digest('hex');
  return digest.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}
