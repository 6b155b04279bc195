import type { FieldTable } from '../../../../codec/field-table.js';
import { preconditionFailed } from '../../broker-error.js';
import { checkField } from '../../message/field-checks.js';
import type { QueueDefinition } from '../../ports/topology-store.js';
import { describeResource } from '../../quote.js';
import { FEATURES } from '../behaviours.js';
import { STREAM_SETTINGS } from '../stream/stream-settings.js';
import type { QueueTraits } from '../types/queue-traits.js';
import { checkFollowing, FOLLOW_SETTINGS } from '../features/follow/follow-settings.js';
import { queueTypeOf } from '../types/queue-types.js';
import { COMMON_SETTINGS } from './common-settings.js';
import { checkLimits, LIMIT_SETTINGS } from './limit-settings.js';
import type { Setting } from './setting.js';

/** Every setting of a queue. Declarations, policies and the export of definitions all read this table. */
export const QUEUE_SETTINGS: readonly Setting[] = [
  ...FEATURES.flatMap(({ settings }) => settings),
  ...COMMON_SETTINGS,
  ...LIMIT_SETTINGS,
  ...FOLLOW_SETTINGS,
  ...STREAM_SETTINGS,
];

const ARGUMENTS = QUEUE_SETTINGS.filter(({ onlyIn }) => onlyIn !== 'policies');
const POLICY_KEYS = QUEUE_SETTINGS.filter(({ onlyIn }) => onlyIn !== 'arguments');

export const QUEUE_POLICY_KEYS: readonly string[] = POLICY_KEYS.map(({ name }) => name);

export const INERT_POLICY_KEYS: readonly string[] = POLICY_KEYS.filter(({ inert }) => inert).map(
  ({ name }) => name,
);

/** The settings that RabbitMQ lacks, named as in a policy. */
export const QUEUE_EXTENSIONS: readonly string[] = QUEUE_SETTINGS.filter(({ extension }) => extension).map(
  ({ name }) => name,
);

/** The arguments on which a second declaration of this queue must agree with the first. */
export function comparedArguments(definition: QueueDefinition): string[] {
  const refusedArguments = refusedArgumentsOf(queueTypeOf(definition));
  return ARGUMENTS.filter(
    ({ name, mayDifferOnRedeclare }) => !mayDifferOnRedeclare && !refusedArguments.includes(name),
  ).map(({ name }) => `x-${name}`);
}

/** Throws `PRECONDITION_FAILED`, naming the argument or property that is wrong. */
export function checkQueueDefinition(definition: QueueDefinition): void {
  const subject = describeResource('queue', definition.name, definition.vhost);
  const args = definition.arguments;
  checkValues(ARGUMENTS, args, 'x-', subject);
  const type = queueTypeOf(definition);
  const refuse = (problem: string): never => {
    throw preconditionFailed(`invalid ${problem} for ${subject}`);
  };
  for (const name of refusedArgumentsOf(type)) {
    if (args[`x-${name}`] !== undefined) refuse(`arg 'x-${name}' with the queue type ${type.name}`);
  }
  if (args['x-dead-letter-routing-key'] !== undefined && args['x-dead-letter-exchange'] === undefined) {
    refuse("arg 'x-dead-letter-routing-key' without 'x-dead-letter-exchange'");
  }
  if ((args['x-delayed-retry-type'] ?? 'disabled') !== 'disabled' && !args['x-delayed-retry-min']) {
    refuse("arg 'x-delayed-retry-type' without 'x-delayed-retry-min'");
  }
  checkFollowing(definition);
  if (type.alwaysDurable) {
    if (definition.autoDelete) refuse("property 'auto-delete'");
    if (definition.exclusive) refuse("property 'exclusive-owner'");
    if (!definition.durable) refuse("property 'non-durable'");
  }
}

/** Throws `PRECONDITION_FAILED`, naming the key whose value is wrong. */
export function checkQueuePolicy(policy: FieldTable, subject: string): void {
  checkValues(POLICY_KEYS, policy, '', subject);
}

/** A policy that has one of these keys does not apply to a queue of this type. */
export function foreignPolicyKeysOf({ foreignPolicyKeys, onlySettings }: QueueTraits): readonly string[] {
  return onlySettings ? QUEUE_POLICY_KEYS.filter((key) => !onlySettings.includes(key)) : foreignPolicyKeys;
}

function refusedArgumentsOf({ refusedArguments, onlySettings }: QueueTraits): readonly string[] {
  if (!onlySettings) return refusedArguments;
  return ARGUMENTS.map(({ name }) => name).filter((name) => !onlySettings.includes(name));
}

function checkValues(settings: readonly Setting[], table: FieldTable, prefix: string, subject: string): void {
  for (const { name, check } of settings) {
    const value = table[prefix + name];
    if (value !== undefined) checkField(value, check, `arg '${prefix}${name}' for ${subject}`);
  }
  checkLimits(table, prefix, (name) => `arg '${name}' for ${subject}`);
}
