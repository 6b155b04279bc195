import { type FieldTable, isFloatField } from '../../../codec/field-table.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import type { QueueDefinition, VhostDefinition } from '../ports/topology-store.js';
import { deadLetterQueueName } from '../queues/features/dead-letters/dead-letters.js';
import { START_FOLLOWING } from '../queues/features/follow/follow-operations.js';
import {
  checkFollowing,
  followedStream,
  withSelectionOf,
  withStartAsText,
} from '../queues/features/follow/follow-settings.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import { checkLimits, withNewLimits } from '../queues/settings/limit-settings.js';
import {
  checkQueueDefinition,
  comparedArguments,
  QUEUE_EXTENSIONS,
} from '../queues/settings/settings-table.js';
import { DEFAULT_QUEUE_TYPE, queueTypeOf } from '../queues/types/queue-types.js';
import { describeResource, quote } from '../quote.js';
import { type Actor, trustedActor } from './actor.js';
import {
  checkName,
  generatedName,
  normalizedArguments,
  randomId,
  refuseReservedName,
  requireEquivalent,
} from './names.js';
import { removals } from './removals.js';
import { type CommitChange, subjectOf } from './shared-edits.js';
import type { VirtualHost } from './virtual-host.js';

export interface QueueRequest {
  /** Empty for a name of the broker's choosing. */
  readonly name: string;
  readonly durable: boolean;
  readonly exclusive: boolean;
  readonly autoDelete: boolean;
  readonly arguments?: FieldTable;
}

const describe = ({ name, vhost }: QueueDefinition): string => describeResource('queue', name, vhost);

/** Finds a queue, unless it is exclusive to someone else. */
export function accessQueue(actor: Actor, name: string): DeclaredQueue {
  const queue = actor.vhost.queue(name);
  if (queue.definition.exclusive && !actor.exclusiveQueues?.has(queue)) throw locked(queue);
  return queue;
}

export function readQueue(actor: Actor, name: string): DeclaredQueue {
  actor.grant.require('read', 'queue', name);
  return accessQueue(actor, name);
}

/** The consumer groups that follow a queue, which has none unless it is a stream. */
export function groupsOf(vhost: VirtualHost, { name, settings }: DeclaredQueue): DeclaredQueue[] {
  if (!settings.type.isLog) return [];
  return [...vhost.queues.values()].filter(({ definition }) => followedStream(definition) === name);
}

export function newQueueDefinition(
  vhost: string,
  declaredBy: string,
  request: QueueRequest,
): QueueDefinition {
  const { durable, exclusive, autoDelete } = request;
  checkName('queue name', request.name);
  refuseReservedName('queue', request.name);
  const name = request.name || generatedName('amq.gen-');
  const flags = { durable, exclusive, autoDelete, paused: false };
  return {
    id: randomId(),
    vhost,
    name,
    ...flags,
    arguments: withStartAsText(normalizedArguments(request.arguments)),
    declaredBy,
  };
}

/**
 * Gives a declaration without a type the default of its virtual host, unless such a queue could not have that type.
 * A classic queue that exists stays declarable without a type, so that a new default breaks no program.
 */
export function withDefaultType(
  wanted: QueueDefinition,
  { defaultQueueType }: VhostDefinition,
  existing: QueueDefinition | undefined,
): QueueDefinition {
  if (defaultQueueType === DEFAULT_QUEUE_TYPE.name) return wanted;
  if ((wanted.arguments['x-queue-type'] ?? 'undefined') !== 'undefined') return wanted;
  if (existing && queueTypeOf(existing) === DEFAULT_QUEUE_TYPE) return wanted;
  const args = Object.assign(normalizedArguments(wanted.arguments), { 'x-queue-type': defaultQueueType });
  const isLasting = wanted.durable && !wanted.exclusive && !wanted.autoDelete;
  return isLasting || !queueTypeOf({ arguments: args }).alwaysDurable
    ? { ...wanted, arguments: args }
    : wanted;
}

export function requireSameQueue(wanted: QueueDefinition, current: QueueDefinition): void {
  const subject = describe(current);
  // An exclusive queue never survives a restart, so RabbitMQ does not compare that.
  if (!current.exclusive) requireEquivalent(subject, 'durable', wanted.durable, current.durable);
  requireEquivalent(subject, 'auto_delete', wanted.autoDelete, current.autoDelete);
  requireEquivalent(subject, 'x-queue-type', queueTypeOf(wanted).name, queueTypeOf(current).name);
  for (const name of comparedArguments(current)) {
    const value = wanted.arguments[name];
    requireEquivalent(subject, name, value, current.arguments[name]);
    // A float may be redeclared as an integer, since a definitions file cannot mark a whole number as a float.
    const becameFloat = isFloatField(wanted.arguments, name) && !isFloatField(current.arguments, name);
    if (becameFloat && !QUEUE_EXTENSIONS.includes(name.slice('x-'.length))) {
      throw preconditionFailed(
        `inequivalent arg '${name}' for ${subject}: received the float '${Number(value)}' but current is an integer`,
      );
    }
  }
}

/** `check` runs within the edit, and refuses it by throwing. */
export async function declareQueue(
  actor: Actor,
  request: QueueRequest,
  check?: () => void,
): Promise<DeclaredQueue> {
  const { vhost, grant, user } = actor;
  const given = newQueueDefinition(vhost.name, user.name, request);
  grant.require('configure', 'queue', given.name);
  const stream = followedStream(given);
  if (stream !== undefined) grant.require('read', 'queue', stream);
  const run = async (commit: CommitChange): Promise<DeclaredQueue> => {
    check?.();
    const wanted = withDefaultType(given, vhost.definition, vhost.queues.get(given.name)?.definition);
    if (vhost.queues.has(wanted.name)) {
      const existing = accessQueue(actor, wanted.name);
      if (wanted.exclusive !== existing.definition.exclusive) throw locked(existing);
      requireSameQueue(wanted, existing.definition);
      checkFollowing(wanted);
      await followLimits(commit, existing.definition, wanted);
      const reselected = withSelectionOf(wanted, existing.definition);
      if (reselected) await commit({ action: 'put', queue: reselected });
      existing.handle.touch();
      return existing;
    }
    checkQueueDefinition(wanted);
    if (wanted.arguments['x-retry-delays'] !== undefined)
      checkName('dead-letter queue name', deadLetterQueueName(wanted.name));
    if (stream !== undefined) requireStream(vhost, stream);
    checkDeadLetterAccess(actor, wanted);
    checkQueueLimits(actor, wanted);
    await commit({ action: 'put', queue: wanted });
    const queue = vhost.queue(wanted.name);
    if (wanted.exclusive) queue.owner = actor.exclusiveQueues?.add(queue);
    return queue;
  };
  const subject = (): string | undefined => {
    const isCounted = vhost.definition.maxQueues !== null || grant.limit('max-queues') < Infinity;
    return isCounted || stream !== undefined ? undefined : subjectOf('queue', vhost.name, given.name);
  };
  const declared = await vhost.topology.declare({ subject, run }, vhost);
  vhost.context.activity.queues.declared++;
  // Whatever is published after the answer must come after the group's start, even through a crash.
  if (stream !== undefined) await declared.handle.call(START_FOLLOWING, null);
  return declared;
}

/** A second declaration changes the limits that it gives, so that a deploy can tune them. */
async function followLimits(
  commit: CommitChange,
  current: QueueDefinition,
  wanted: QueueDefinition,
): Promise<void> {
  checkLimits(wanted.arguments, 'x-', (name) => `arg '${name}' for ${describe(current)}`);
  const changed = withNewLimits(current.arguments, wanted.arguments);
  if (!changed) return;
  const queue = { ...current, arguments: changed };
  checkQueueDefinition(queue);
  await commit({ action: 'put', queue });
}

/** A passive declare. It waits for earlier edits, such as the deletion of an auto-delete queue. */
export function checkQueue(actor: Actor, name: string): Promise<DeclaredQueue> {
  return actor.vhost.topology.inspect(() => {
    const queue = accessQueue(actor, name);
    queue.handle.touch();
    return queue;
  });
}

/** Resolves with the number of ready messages that it held. */
export async function deleteQueue(
  actor: Actor,
  name: string,
  { ifUnused = false, ifEmpty = false }: { ifUnused?: boolean; ifEmpty?: boolean } = {},
): Promise<number> {
  const { vhost } = actor;
  actor.grant.require('configure', 'queue', name);
  return vhost.topology.edit(async () => {
    if (!vhost.queues.has(name)) return 0;
    const queue = accessQueue(actor, name);
    const { ready, delayed, retrying, consumers, unavailable, following } = await queue.handle.status();
    if (unavailable && (ifUnused || ifEmpty))
      throw preconditionFailed(`${describe(queue.definition)} cannot be checked: its node does not answer`);
    const inUse = ifUnused && (groupsOf(vhost, queue).length > 0 || (await isInUse(queue, consumers)));
    if (inUse === undefined)
      throw preconditionFailed(`${describe(queue.definition)} cannot be checked: a node does not answer`);
    if (inUse) throw preconditionFailed(`${describe(queue.definition)} in use`);
    if (ifEmpty && ready + delayed + retrying + (following?.lag ?? 0) > 0)
      throw preconditionFailed(`${describe(queue.definition)} not empty`);
    await removeQueue(vhost, queue);
    return ready;
  }, vhost);
}

export async function setQueuePaused(actor: Actor, name: string, paused: boolean): Promise<void> {
  const { vhost } = actor;
  actor.grant.require('configure', 'queue', name);
  await vhost.topology.edit(
    () => vhost.topology.commit([{ action: 'put', queue: { ...vhost.queue(name).definition, paused } }]),
    vhost,
  );
}

export async function provideQueue(vhost: VirtualHost, name: string, durable: boolean): Promise<void> {
  checkName('queue name', name);
  await vhost.topology.edit(async () => {
    if (vhost.queues.has(name) || vhost.topology.frozen) return;
    const request = { name: '', durable, exclusive: false, autoDelete: false };
    const queue = { ...newQueueDefinition(vhost.name, trustedActor(vhost).user.name, request), name };
    await vhost.topology.commit([{ action: 'put', queue }]);
  }, vhost);
}

/** Deletes a queue that has served its purpose, unless a consumer has come meanwhile. */
export function retireQueue(vhost: VirtualHost, name: string, id: string): Promise<void> {
  const { topology } = vhost;
  return topology.edit(async () => {
    const queue = topology.vhosts.get(vhost.name)?.queues.get(name);
    if (queue?.definition.id !== id || topology.frozen) return;
    const { consumers, unavailable } = await queue.handle.status();
    if (!unavailable && (await isInUse(queue, consumers)) === false) await removeQueue(vhost, queue);
  });
}

/** `consumers` are those that the queue's owner sees. Resolves with `undefined` if there may be others. */
async function isInUse({ handle }: DeclaredQueue, consumers: number): Promise<boolean | undefined> {
  return consumers > 0 || (handle.isConsumed ? handle.isConsumed() : false);
}

/** The messages go first: a crash in between then leaves an empty queue, and never data without one. */
async function removeQueue(vhost: VirtualHost, queue: DeclaredQueue): Promise<void> {
  try {
    await queue.handle.destroy();
    await vhost.topology.commit([
      ...(await removals(vhost, queue.incoming)),
      { action: 'remove', queue: queue.definition },
    ]);
  } catch (error) {
    vhost.reopen(queue);
    throw error;
  }
}

function requireStream(vhost: VirtualHost, name: string): void {
  const { definition, settings } = vhost.queue(name);
  if (!settings.type.isLog)
    throw preconditionFailed(`${describe(definition)} is not a stream, and cannot be followed`);
}

function checkDeadLetterAccess({ grant }: Actor, queue: QueueDefinition): void {
  const exchange = queue.arguments['x-dead-letter-exchange'];
  if (typeof exchange !== 'string') return;
  grant.require('read', 'queue', queue.name);
  grant.require('write', 'exchange', exchange);
}

function checkQueueLimits({ vhost, user, grant, exclusiveQueues }: Actor, queue: QueueDefinition): void {
  const refuse = (reason: string): never => {
    throw preconditionFailed(`cannot declare queue ${quote(queue.name)}: ${reason}`);
  };
  const [ofVhost, ofUser] = [vhost.definition.maxQueues ?? Infinity, grant.limit('max-queues')];
  if (queue.exclusive && !exclusiveQueues) refuse('an exclusive queue needs a connection');
  if (vhost.queues.size >= ofVhost)
    refuse(`queue limit in vhost ${quote(vhost.name)} (${ofVhost}) is reached`);
  if (vhost.topology.queuesDeclaredBy(user.name) >= ofUser) {
    refuse(`queue limit of user ${quote(user.name)} (${ofUser}) is reached`);
  }
}

function locked({ definition }: DeclaredQueue): BrokerError {
  const hint = 'It was declared on another connection, or the exclusive property does not match';
  return new BrokerError(
    'RESOURCE_LOCKED',
    `cannot obtain exclusive access to locked ${describe(definition)}. ${hint}.`,
  );
}
