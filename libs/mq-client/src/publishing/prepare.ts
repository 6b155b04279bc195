import { randomUUID } from 'node:crypto';
import { type Address, compute, type Terms, termsOf, VERSION_HEADER } from '../contracts/contract.js';
import { Mismatch, parseAsReceived } from '../contracts/schema.js';
import { MqPublishError } from '../errors.js';
import { isPending, type MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { PUBLISH_OPTIONS, TARGET } from '../option-tables.js';
import type { MqPublishOptions, MqTarget } from '../options.js';
import { messageOf, quote } from '../text.js';
import type { OptionTable } from '../unknown-options.js';
import { within } from '../within.js';
import { compose, type Outgoing, Serialized } from './outgoing.js';

/** An app may define contracts as it runs. */
const MAX_REMEMBERED_CONTRACTS = 1_000;

function withTarget(table: OptionTable): OptionTable {
  return { ...table, names: { ...TARGET.names, ...table.names } };
}

/** Merging it for each message would cost more than the publish. */
const TARGET_AND_PUBLISH = withTarget(PUBLISH_OPTIONS);

/**
 * Turns what an app wants to send into a message for the wire, or fails with `MqPublishError`. The result is a promise
 * only for a contract whose schema is asynchronous. `place` names the caller in warnings, and `table` has its options.
 */
export function preparePublish(
  runtime: MqRuntime,
  place: string,
  target: MqTarget,
  payload: unknown,
  options: MqPublishOptions,
  table: OptionTable = PUBLISH_OPTIONS,
): MaybePromise<Outgoing> {
  const { unknownOptions, sentContracts } = runtime;
  const terms = termsOf(target);
  // One object may serve as both, and then holds the names of both.
  if (target === options) table = table === PUBLISH_OPTIONS ? TARGET_AND_PUBLISH : withTarget(table);
  else if (!terms) unknownOptions.check(place, target, TARGET, 'target.');
  unknownOptions.check(place, options, table);
  if (!terms) return compose(target, payload, options, runtime);
  if (sentContracts.size < MAX_REMEMBERED_CONTRACTS) sentContracts.set(terms, target as Address);
  return composeByContract(runtime, target as Address, terms, payload, options, table);
}

/** The body is the payload as given. Its receiver runs the schema too, and a transform must not be applied twice. */
function composeByContract(
  runtime: MqRuntime,
  address: Address,
  terms: Terms,
  payload: unknown,
  given: MqPublishOptions,
  table: OptionTable,
): MaybePromise<Outgoing> {
  const { serializer, publishTimeoutMs } = runtime.settings;
  const refuse = (cause: unknown): never => {
    if (cause instanceof MqPublishError) throw cause;
    const subject = cause instanceof Mismatch ? '' : ` ${quote(terms.name)}`;
    const messageId = given.messageId ?? given.properties?.messageId ?? randomUUID();
    throw new MqPublishError(`Cannot publish${subject}: ${messageOf(cause)}`, 'not-sent', messageId, {
      cause,
    });
  };
  try {
    const content = new Serialized(serializer.serialize(runtime.classSerializer.apply(payload)));
    const finish = (valid: unknown): Outgoing => {
      const { queue, exchange, routingKey = terms.routingKeyOf?.(valid as never) } = address;
      const target = { queue, exchange, routingKey } as MqTarget;
      return compose(target, content, optionsOf(terms, valid, given, table), runtime);
    };
    const complaint = `the payload, as serialised, does not fit ${quote(terms.name)}`;
    const parsed = parseAsReceived(terms.schema, content, serializer, complaint);
    return isPending(parsed) ? inTime(publishTimeoutMs, parsed).then(finish).catch(refuse) : finish(parsed);
  } catch (cause) {
    return refuse(cause);
  }
}

/** The contract's options, as far as this kind of publish has them, under those that the caller gives. */
function optionsOf(
  terms: Terms,
  payload: unknown,
  given: MqPublishOptions,
  table: OptionTable,
): MqPublishOptions {
  const own = compute<MqPublishOptions>(terms.options, payload);
  const options: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(own)) if (name in table.names) options[name] = value;
  // These are two ways to say one thing, so the caller's choice of either replaces both.
  if (given.delayMs !== undefined || given.deliverAt !== undefined)
    options.delayMs = options.deliverAt = undefined;
  for (const [name, value] of Object.entries(given)) if (value !== undefined) options[name] = value;
  if (own.properties && given.properties) options.properties = { ...own.properties, ...given.properties };
  options.headers = { ...own.headers, ...given.headers, [VERSION_HEADER]: terms.version };
  return options;
}

async function inTime(timeoutMs: number, parsing: Promise<unknown>): Promise<unknown> {
  if (await within(timeoutMs, parsing)) return parsing;
  throw new Error(`its schema gave no answer within ${timeoutMs} ms`);
}
