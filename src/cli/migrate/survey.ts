import { describeResource, quote } from '../../modules/broker/quote.js';
import { EXIT, Failure } from '../failure.js';
import type { Definitions, Entry, SourceQueue } from './rabbitmq.js';

/** NestMQ refuses a policy with one of these, which would lose the policy's other keys too. */
const FOREIGN_POLICY_KEY = /^(ha|federation)-/;
/** A quorum queue drops a message that has come back more often than its limit. Below this, a few kills could do that. */
const LOW_DELIVERY_LIMIT = 10;

const EXCHANGE_NOTICES = new Map([
  [
    'x-delayed-message',
    'the messages that it is still delaying are in no queue, and move only once they are due',
  ],
  ['x-consistent-hash', 'NestMQ sends a key to another of its queues than RabbitMQ does'],
]);

export interface Scope {
  readonly vhost: string | undefined;
  readonly queues: RegExp | undefined;
}

export const describeQueue = ({ name, vhost }: SourceQueue): string => describeResource('queue', name, vhost);

export function isInScope({ vhost, name }: SourceQueue, scope: Scope): boolean {
  return (scope.vhost ?? vhost) === vhost && (scope.queues?.test(name) ?? true);
}

/** Such a queue belongs to one client, which declares another when it connects to NestMQ. */
export const isTemporary = ({ exclusive, name }: SourceQueue): boolean =>
  exclusive || name.startsWith('amq.');

/** What of a RabbitMQ is to be taken over, and what of it will not be as it was. */
export class Survey {
  readonly definitions: Definitions;
  readonly queues: readonly SourceQueue[];
  readonly notices: string[] = [];

  /** `operator` is the user of NestMQ that runs the command, which a new password would lock out halfway. */
  constructor(all: Definitions, queues: readonly SourceQueue[], scope: Scope, operator: string) {
    const definitions = scope.vhost === undefined ? all : partOf(all, scope.vhost);
    const selected = queues.filter((queue) => isInScope(queue, scope));
    if (selected.length < queues.length)
      this.notices.push(
        `${queues.length - selected.length} queues are not selected, and keep their messages`,
      );
    this.definitions = {
      ...definitions,
      users: definitions.users?.filter((user) => this.takesUser(user, operator)),
      parameters: definitions.parameters?.filter((parameter) => this.takesParameter(parameter)),
      policies: definitions.policies?.flatMap((policy) => this.withoutForeignKeys(policy)),
    };
    for (const { name, vhost, type } of definitions.exchanges ?? []) {
      const notice = EXCHANGE_NOTICES.get(String(type));
      if (notice)
        this.notices.push(`${describeResource('exchange', String(name), String(vhost))}: ${notice}`);
    }
    for (const queue of selected)
      for (const notice of noticesOf(queue)) this.notices.push(`${describeQueue(queue)}: ${notice}`);
    this.queues = selected.filter((queue) => !isTemporary(queue));
  }

  private takesUser({ name }: Entry, operator: string): boolean {
    if (name !== operator) return true;
    this.notices.push(
      `user ${quote(operator)}: it runs this command, so it keeps the password and tags that it has on NestMQ`,
    );
    return false;
  }

  private takesParameter(parameter: Entry): boolean {
    if (parameter.component !== 'shovel') return true;
    this.notices.push(
      `${describe('shovel', parameter)}: it would run on both brokers; delete it on RabbitMQ, and then set it on NestMQ`,
    );
    return false;
  }

  private withoutForeignKeys(policy: Entry): Entry[] {
    const entries = Object.entries(policy.definition as Entry);
    const foreign = entries.flatMap(([key]) => (FOREIGN_POLICY_KEY.test(key) ? key : []));
    if (foreign.length === 0) return [policy];
    this.notices.push(`${describe('policy', policy)}: NestMQ has no ${foreign.join(', ')}`);
    const kept = entries.filter(([key]) => !foreign.includes(key));
    return kept.length > 0 ? [{ ...policy, definition: Object.fromEntries(kept) }] : [];
  }
}

function describe(kind: string, { name, vhost }: Entry): string {
  return `${kind} ${quote(String(name))} in vhost ${quote(String(vhost))}`;
}

/** One virtual host, with the users who may use it. */
function partOf(all: Definitions, vhost: string): Definitions {
  const vhosts = all.vhosts?.filter(({ name }) => name === vhost);
  if (!vhosts?.length) throw new Failure(EXIT.notFound, `RabbitMQ has no vhost ${quote(vhost)}`);
  const part: Definitions = {};
  for (const [section, entries] of Object.entries(all))
    if (Array.isArray(entries)) part[section] = entries.filter((entry) => entry.vhost === vhost);
  const users = new Set(part.permissions?.map(({ user }) => user));
  return { ...part, vhosts, users: all.users?.filter(({ name }) => users.has(name)) };
}

function* noticesOf(queue: SourceQueue): Generator<string> {
  if (isTemporary(queue))
    return yield `it belongs to one client, and stays behind with its ${queue.messages ?? 0} messages`;
  const setting = (name: string): unknown =>
    queue.arguments[`x-${name}`] ?? queue.effective_policy_definition?.[name];
  if (queue.type === 'stream')
    yield 'it is copied; its messages get new offsets and times, and the offsets that consumers stored stay behind';
  if (queue.name.startsWith('mqtt-subscription-'))
    yield 'its MQTT session stays behind, so the client has to subscribe again';
  if (setting('message-ttl') !== undefined) yield 'the TTL of its messages starts again';
  if (queue.auto_delete)
    yield 'RabbitMQ deletes it, with its messages, when its last consumer leaves; stop its publishers and let it run empty first';
  if (setting('expires') !== undefined)
    yield 'it expires on either broker, with its messages, if it is not used there in time';
  const limit = Number(setting('delivery-limit'));
  if (queue.type === 'quorum' && limit >= 0 && limit < LOW_DELIVERY_LIMIT)
    yield `each interruption of the move counts towards RabbitMQ's delivery limit of ${limit}; raise it first`;
}
