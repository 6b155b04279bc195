import { preconditionFailed } from '../broker-error.js';
import { checkField, text } from '../message/field-checks.js';
import { BoundedPattern, MAX_PATTERN_STEPS } from '../patterns/bounded-pattern.js';
import type { ExchangeDefinition, PolicyDefinition, QueueDefinition } from '../ports/topology-store.js';
import {
  checkQueuePolicy,
  foreignPolicyKeysOf,
  QUEUE_POLICY_KEYS,
} from '../queues/settings/settings-table.js';
import { queueTypeOf } from '../queues/types/queue-types.js';
import { quote } from '../quote.js';
import { StepBudget } from '../step-budget.js';
import { checkName, STORE_QUEUE_PREFIX } from './names.js';

/** What all policies of a virtual host together may spend on one name. */
const MAX_STEPS_FOR_NAME = 4 * MAX_PATTERN_STEPS;

interface Entry {
  readonly policy: PolicyDefinition;
  readonly pattern: BoundedPattern;
}

export function checkPolicy({ name, pattern, definition }: PolicyDefinition): void {
  checkName('policy name', name);
  const subject = `policy ${quote(name)}`;
  const known = [...QUEUE_POLICY_KEYS, 'alternate-exchange'];
  const unknown = Object.keys(definition).filter((key) => !known.includes(key));
  if (unknown.length > 0)
    throw preconditionFailed(`${subject} has unsupported keys: ${unknown.map(quote).join(', ')}`);
  if (Object.keys(definition).length === 0) throw preconditionFailed(`${subject} sets nothing`);
  checkQueuePolicy(definition, subject);
  checkField(definition['alternate-exchange'], text(255), `arg 'alternate-exchange' for ${subject}`);
  BoundedPattern.checked(pattern);
}

/** The policies of one virtual host. Of those that match, only the one with the highest priority applies. */
export class Policies {
  private readonly byName = new Map<string, Entry>();
  private sorted: readonly Entry[] | undefined = undefined;

  /** `warn` hears of each policy that is passed over because its pattern cannot be decided for a name. */
  constructor(private readonly warn: (problem: string) => void = () => undefined) {}

  all(): PolicyDefinition[] {
    return this.ranked.map(({ policy }) => policy);
  }

  find(name: string): PolicyDefinition | undefined {
    return this.byName.get(name)?.policy;
  }

  put(policy: PolicyDefinition): void {
    this.byName.set(policy.name, { policy, pattern: new BoundedPattern(policy.pattern) });
    this.sorted = undefined;
  }

  remove(name: string): void {
    this.byName.delete(name);
    this.sorted = undefined;
  }

  /** Whether a change to the policies with the names `changed` can give this queue or exchange another one. */
  mayAffect(
    changed: ReadonlySet<string>,
    subject: { name: string; policy: PolicyDefinition | undefined },
  ): boolean {
    if (subject.policy && changed.has(subject.policy.name)) return true;
    const budget = new StepBudget(MAX_PATTERN_STEPS);
    for (const name of changed) if (this.byName.get(name)?.pattern.matches(subject.name, budget)) return true;
    return false;
  }

  forQueue(queue: QueueDefinition): PolicyDefinition | undefined {
    // A TTL or a length limit meant for all messages would erase a plugin's records.
    if (queue.name.startsWith(STORE_QUEUE_PREFIX)) return undefined;
    const type = queueTypeOf(queue);
    return this.first(queue.name, ['all', 'queues', type.policyTarget], foreignPolicyKeysOf(type));
  }

  forExchange({ name }: ExchangeDefinition): PolicyDefinition | undefined {
    return name === '' ? undefined : this.first(name, ['all', 'exchanges']);
  }

  private get ranked(): readonly Entry[] {
    return (this.sorted ??= [...this.byName.values()].sort(
      ({ policy: a }, { policy: b }) => b.priority - a.priority || (a.name < b.name ? -1 : 1),
    ));
  }

  private first(
    name: string,
    kinds: readonly string[],
    foreignKeys: readonly string[] = [],
  ): PolicyDefinition | undefined {
    let stepsLeft = MAX_STEPS_FOR_NAME;
    for (const { policy, pattern } of this.ranked) {
      if (!kinds.includes(policy.applyTo) || foreignKeys.some((key) => key in policy.definition)) continue;
      const budget = new StepBudget(Math.min(stepsLeft, MAX_PATTERN_STEPS));
      const result = pattern.matches(name, budget);
      if (result === true) return policy;
      if (result)
        this.warn(`policy ${quote(policy.name)} is not applied to ${quote(name)}: ${result.message}`);
      if ((stepsLeft -= budget.spent) > 0) continue;
      this.warn(
        `no policy is applied to ${quote(name)}: the patterns take more than ${MAX_STEPS_FOR_NAME} steps`,
      );
      break;
    }
    return undefined;
  }
}
