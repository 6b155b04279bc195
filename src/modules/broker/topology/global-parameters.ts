import { preconditionFailed } from '../broker-error.js';
import type { ParameterDefinition } from '../ports/topology-store.js';
import { quote } from '../quote.js';
import { checkName } from './names.js';
import { newParameterDefinition } from './parameters.js';

/** A global parameter is stored as a parameter of the virtual host without a name, which cannot exist. */
export const GLOBAL = { vhost: '', component: 'global' } as const;
export const CLUSTER_NAME = 'cluster_name';

/** In RabbitMQ these decide which virtual host a client enters, so they must not be taken and then ignored. */
const UNSUPPORTED = ['mqtt_default_vhosts', 'mqtt_port_to_vhost_mapping'];

/** Throws `PRECONDITION_FAILED`, naming the fault. */
export function newGlobalParameter(name: string, value: unknown): ParameterDefinition {
  if (UNSUPPORTED.includes(name))
    throw preconditionFailed(`${quote(name)} is not supported; an MQTT client logs in as 'vhost:user'`);
  if (name === CLUSTER_NAME) checkName("cluster's name", value as string);
  return newParameterDefinition({ ...GLOBAL, name, value });
}
