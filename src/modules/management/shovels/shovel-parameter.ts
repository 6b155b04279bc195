import { isDeepStrictEqual } from 'node:util';
import type { ParameterDefinition } from '../../broker/ports/topology-store.js';
import { newParameterDefinition } from '../../broker/topology/parameters.js';
import type { VirtualHost } from '../../broker/topology/virtual-host.js';
import {
  readShovelSettings,
  type ShovelValue,
  withoutPasswords,
  withPasswordsOf,
} from '../../shovels/shovel-settings.js';
import { SHOVEL_COMPONENT, type ShovelStatus } from '../../shovels/shovel-status.js';
import type { View } from '../views/fields.js';

/** Checks what a request or a definitions file gives. `reach` may refuse each virtual host of this broker that it names. */
export function shovelParameter(
  vhost: VirtualHost,
  name: string,
  given: unknown,
  reach?: (vhost: string) => unknown,
): ParameterDefinition {
  const { source, destination } = readShovelSettings(given);
  for (const uri of [...source.uris, ...destination.uris]) if (uri.host === '') reach?.(uri.vhost ?? '/');
  const stored = vhost.parameters.find(SHOVEL_COMPONENT, name)?.value as ShovelValue | undefined;
  const value = stored ? withPasswordsOf(stored, given as ShovelValue) : given;
  return newParameterDefinition({ vhost: vhost.name, component: SHOVEL_COMPONENT, name, value });
}

export function hasPasswords({ value }: ParameterDefinition): boolean {
  return !isDeepStrictEqual(withoutPasswords(value as ShovelValue), { ...(value as ShovelValue) });
}

export function shovelParameterView({ vhost, component, name, value }: ParameterDefinition): View {
  return { vhost, component, name, value: withoutPasswords(value as ShovelValue) };
}

/** A shovel that no node runs yet has no status. */
export function shovelStatusView(
  { vhost, name, value }: ParameterDefinition,
  status: ShovelStatus | undefined,
): View {
  const shown = withoutPasswords(value as ShovelValue);
  const view: View = { name, vhost, type: 'dynamic', state: 'starting' };
  for (const side of ['src', 'dest']) {
    view[`${side}_protocol`] = shown[`${side}-protocol`] ?? 'amqp091';
    for (const key of ['uri', 'queue', 'exchange', 'exchange-key'])
      view[`${side}_${key.replace('-', '_')}`] = [shown[`${side}-${key}`]].flat()[0];
  }
  if (!status) return view;
  const { node, state, reason, sinceMs, forwarded, pending, remaining = 'unlimited' } = status;
  return {
    ...view,
    node,
    state,
    reason,
    timestamp: new Date(sinceMs).toISOString().slice(0, 19).replace('T', ' '),
    blocked_status: reason === undefined ? 'running' : 'blocked',
    forwarded,
    pending,
    remaining,
  };
}
