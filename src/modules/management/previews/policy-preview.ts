import { forEachInSlices, sortInSlices } from '../../../common/slices.js';
import type { PolicyDefinition } from '../../broker/ports/topology-store.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { resolveQueueSettings } from '../../broker/queues/settings/resolve-settings.js';
import { effectivePolicy } from '../../broker/topology/operator-policies.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { View } from '../views/fields.js';
import { policyWarnings } from './argument-warnings.js';
import { type Loss, lossOf } from './loss.js';
import { chooser, type Subject, subjectsOf } from './policy-coverage.js';

const MAX_ITEMS = 100;

/** `released` is for what has the policy now, and would no longer. */
type Outcome = 'applies' | 'shadowed' | 'released';

interface Effect {
  readonly subject: Subject;
  readonly outcome: Outcome;
  readonly policy: PolicyDefinition | undefined;
  loss?: Loss;
}

/** Tells what it would do to set the policy of this name to `wanted`, or without that, to delete it. */
export async function previewPolicy(
  vhost: VirtualHost,
  name: string,
  wanted: PolicyDefinition | undefined,
): Promise<View> {
  const effects = await effectsOf(vhost, name, wanted);
  const unreachable = await addLosses(vhost, effects);
  const dropped = ({ loss }: Effect): number => loss?.messages ?? 0;
  const sorted = await sortInSlices(effects, (left, right) => dropped(right) - dropped(left));
  const counted = (wantedOutcome: Outcome): number =>
    effects.filter(({ outcome }) => outcome === wantedOutcome).length;
  return {
    applies_to: counted('applies'),
    shadowed: counted('shadowed'),
    released: counted('released'),
    messages_dropped: effects.reduce((sum, effect) => sum + dropped(effect), 0),
    is_exact: effects.every(({ loss }) => loss?.isExact ?? true),
    unreachable_queues: unreachable,
    warnings: wanted ? policyWarnings(vhost, wanted.definition) : [],
    items: sorted.slice(0, MAX_ITEMS).map((effect) => ({
      kind: effect.subject.kind,
      name: effect.subject.name,
      outcome: effect.outcome,
      policy: effect.policy?.name ?? null,
      previous_policy: effect.subject.policy?.name ?? null,
      messages_dropped: dropped(effect),
      cause: effect.loss?.cause ?? null,
    })),
  };
}

async function effectsOf(
  vhost: VirtualHost,
  name: string,
  wanted: PolicyDefinition | undefined,
): Promise<Effect[]> {
  const own = wanted ? [wanted] : [];
  const matches = chooser(own);
  const choose = chooser([...vhost.policies.all().filter((other) => other.name !== name), ...own]);
  const effects: Effect[] = [];
  await forEachInSlices(subjectsOf(vhost), (subject) => {
    const hasIt = subject.policy?.name === name;
    if (!hasIt && !matches(subject)) return;
    const policy = choose(subject);
    const otherwise = hasIt ? 'released' : 'shadowed';
    effects.push({ subject, policy, outcome: wanted && policy === wanted ? 'applies' : otherwise });
  });
  return effects;
}

/** Resolves with the number of queues whose loss is unknown, as they do not answer. */
async function addLosses(vhost: VirtualHost, effects: readonly Effect[]): Promise<number> {
  const changing = new Map<DeclaredQueue, Effect>();
  await forEachInSlices(effects, (effect) => {
    if (effect.subject.kind === 'queue' && effect.outcome !== 'shadowed')
      changing.set(effect.subject, effect);
  });
  const statuses = new Map<DeclaredQueue, QueueStatus>();
  await vhost.context.coordinator.readStatuses([...changing.keys()], (queue, status) =>
    statuses.set(queue, status),
  );
  await forEachInSlices(statuses, async ([queue, status]) => {
    const effect = changing.get(queue)!;
    effect.loss = await lossOf(
      queue,
      status,
      resolveQueueSettings(queue.definition, effectivePolicy(effect.policy, queue.operatorPolicy)),
    );
  });
  return changing.size - statuses.size;
}
