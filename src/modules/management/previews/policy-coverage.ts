import { forEachInSlices } from '../../../common/slices.js';
import type { Exchange } from '../../broker/exchanges/exchange.js';
import type { PolicyDefinition } from '../../broker/ports/topology-store.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { Policies } from '../../broker/topology/policies.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { View } from '../views/fields.js';

const MAX_NAMED_POLICIES = 10;

export type Subject = DeclaredQueue | Exchange;

export const subjectsOf = ({ queues, exchanges }: VirtualHost): Subject[] => [
  ...queues.values(),
  ...exchanges.values(),
];

/** Gives the one among these policies that a queue or an exchange would get, by the broker's own rules. */
export function chooser(
  among: readonly PolicyDefinition[],
): (subject: Subject) => PolicyDefinition | undefined {
  const policies = new Policies();
  for (const policy of among) policies.put(policy);
  return (subject) =>
    subject.kind === 'queue'
      ? policies.forQueue(subject.definition)
      : policies.forExchange(subject.definition);
}

/** To how many queues and exchanges each policy applies, and on how many of its matches another one wins. */
export async function coverageOf(vhost: VirtualHost): Promise<Map<PolicyDefinition, View>> {
  const governed = new Map(vhost.policies.all().map((policy) => [policy, [] as Subject[]]));
  await forEachInSlices(
    subjectsOf(vhost),
    (subject) => subject.policy && governed.get(subject.policy)?.push(subject),
  );
  const coverage = new Map<PolicyDefinition, View>();
  // They come in the order of their rank, so only those that are done can shadow the next.
  for (const [policy, own] of governed) {
    const matches = chooser([policy]);
    const winners = new Set<string>();
    let shadowed = 0;
    await forEachInSlices(coverage.keys(), (winner) =>
      forEachInSlices(governed.get(winner)!, (subject) => {
        if (!matches(subject)) return;
        shadowed++;
        if (winners.size < MAX_NAMED_POLICIES) winners.add(winner.name);
      }),
    );
    coverage.set(policy, { applies_to: own.length, shadowed, shadowed_by: [...winners] });
  }
  return coverage;
}
