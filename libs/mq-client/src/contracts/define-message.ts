import { Logger } from '@nestjs/common';
import { checkText, checkWhole, invalid, MAX_NAME_BYTES } from '../checks.js';
import { PUBLISH_OPTIONS, TARGET } from '../option-tables.js';
import type { MqAddress, MqPublishOptions } from '../options.js';
import { messageOf, quote } from '../text.js';
import { type OptionTable, UnknownOptions } from '../unknown-options.js';
import type { Computed, MqContract, Terms, Upgrade } from './contract.js';
import { checkSchema, type InputOf, type OutputOf, type Schema } from './schema.js';

const MAX_VERSION = 2 ** 31 - 1;

interface Shape<Payload, Reply> {
  /** A Standard Schema, such as one of zod, valibot or arktype, or a class with class-validator's decorators. */
  schema: Payload;
  /** The schema of the handler's result. */
  reply?: Reply;
  /** What errors and the AsyncAPI document call it. @default its routing key, or else its queue or exchange */
  name?: string;
  /** For the AsyncAPI document. */
  description?: string;
  /** It travels with each message. One that has none is of version 1. @default 1 */
  version?: number;
  /** By version: a function that turns a payload of that version into one of the next. */
  upgrade?: Record<number, Upgrade>;
}

type Destination<Payload> =
  | { queue: string; exchange?: undefined; routingKey?: undefined }
  | { exchange: string; routingKey?: string | ((payload: Payload) => string); queue?: undefined };

/** A publish option may be a function of the validated payload. One that a publish gives wins. */
export type MqMessageDefinition<Payload = Schema, Reply = Schema | undefined> = Shape<Payload, Reply> &
  Destination<OutputOf<NoInfer<Payload>>> &
  Computed<MqPublishOptions, OutputOf<NoInfer<Payload>>>;

const SHAPE_OPTIONS: Record<keyof Shape<unknown, unknown>, true> = {
  schema: true,
  reply: true,
  name: true,
  description: true,
  version: true,
  upgrade: true,
};

const DEFINITION_OPTIONS: OptionTable = {
  names: { ...TARGET.names, ...SHAPE_OPTIONS, ...PUBLISH_OPTIONS.names },
  advice: PUBLISH_OPTIONS.advice,
};

/** Describes a message once, for its publishers and its handlers. Throws if the description is invalid. */
export function defineMessage<Payload extends Schema, Reply extends Schema | undefined = undefined>(
  definition: MqMessageDefinition<Payload, Reply>,
): MqContract<InputOf<Payload>, OutputOf<Payload>, InputOf<Reply>, OutputOf<Reply>>;
export function defineMessage(definition: MqMessageDefinition): MqContract {
  const { queue, exchange, routingKey } = definition;
  const name = definition.name ?? ((typeof routingKey === 'string' && routingKey) || queue || exchange);
  const place = name === undefined ? 'defineMessage' : `defineMessage of ${quote(name)}`;
  new UnknownOptions(new Logger('MqModule')).check(place, definition, DEFINITION_OPTIONS);
  try {
    return Object.freeze({ ...addressOf(definition), '~contract': termsFrom(definition, name) });
  } catch (cause) {
    throw new Error(`${place}: ${messageOf(cause)}`, { cause });
  }
}

function addressOf({ queue, exchange, routingKey }: MqMessageDefinition): MqAddress {
  if ((queue === undefined) === (exchange === undefined))
    throw new Error('give either queue or exchange. The queues of an exchange are named by their handlers');
  if (queue !== undefined) {
    if (routingKey !== undefined) throw new Error('routingKey needs exchange');
    return { queue: checkText('queue', queue, 1, MAX_NAME_BYTES) };
  }
  checkText('exchange', exchange, 1, MAX_NAME_BYTES);
  if (typeof routingKey === 'function') return { exchange };
  const key = checkText('routingKey', routingKey ?? '', 0, MAX_NAME_BYTES);
  if (key.split('.').some((word) => word === '*' || word === '#'))
    throw invalid('routingKey', 'a key to publish with, or a function that gives one, and no pattern', key);
  return { exchange, routingKey: key };
}

function termsFrom(definition: MqMessageDefinition, name: string | undefined): Terms {
  const { schema, reply, description, routingKey, version = 1, upgrade = {} } = definition;
  checkSchema('schema', schema);
  if (reply !== undefined) checkSchema('reply', reply);
  checkUpgrades(upgrade, checkWhole('version', version, 1, MAX_VERSION));
  const options = Object.entries(definition).filter(([option]) =>
    Object.hasOwn(PUBLISH_OPTIONS.names, option),
  );
  return {
    name: checkText('name', name, 1, MAX_NAME_BYTES),
    description,
    schema,
    reply,
    version,
    upgrade,
    routingKeyOf: typeof routingKey === 'function' ? routingKey : undefined,
    options: Object.fromEntries(options),
  };
}

/** The oldest functions may be dropped, but one after a gap could never bring a message to this version. */
function checkUpgrades(upgrade: Record<number, Upgrade>, version: number): void {
  if (typeof upgrade !== 'object' || upgrade === null || Array.isArray(upgrade))
    throw invalid('upgrade', 'an object such as { 1: (first) => second }', upgrade);
  for (const [key, step] of Object.entries(upgrade)) {
    const from = Number(key);
    if (!Number.isInteger(from) || from < 1 || from >= version)
      throw invalid('each key of upgrade', `a version before this one, which is ${version}`, key);
    if (typeof step !== 'function') throw invalid(`upgrade[${from}]`, 'a function', step);
    if (from + 1 < version && !(from + 1 in upgrade))
      throw new Error(`upgrade has a function for version ${from}, and so needs one for version ${from + 1}`);
  }
}
