import { forEachInSlices } from '../../../common/slices.js';
import type { Patterns } from '../../auth/user-directory.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import type { View } from '../views/fields.js';
import { type Subject, subjectsOf } from './policy-coverage.js';

const MAX_NAMES = 20;

/** Tells what each pattern of a permission matches, and how many messages are in those queues. */
export async function previewPermission(vhost: VirtualHost, patterns: Patterns): Promise<View> {
  const held = new Map<Subject, number>();
  await vhost.context.coordinator.readStatuses([...vhost.queues.values()], (queue, status) =>
    held.set(queue, status.ready + status.unsettled + status.delayed + status.retrying),
  );
  const preview: View = {};
  for (const [right, pattern] of Object.entries(patterns)) {
    const matched = { queues: 0, exchanges: 0, messages: 0, names: [] as string[] };
    await forEachInSlices(subjectsOf(vhost), (subject) => {
      const name = subject.name || 'amq.default';
      if (pattern?.matches(name) !== true) return;
      matched[`${subject.kind}s`]++;
      matched.messages += held.get(subject) ?? 0;
      if (matched.names.length < MAX_NAMES) matched.names.push(name);
    });
    preview[right] = matched;
  }
  return preview;
}
