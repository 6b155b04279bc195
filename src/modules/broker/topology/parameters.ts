import { preconditionFailed } from '../broker-error.js';
import { KIB } from '../limits.js';
import type { ParameterDefinition } from '../ports/topology-store.js';
import { checkName } from './names.js';

const MAX_VALUE_BYTES = 128 * KIB;

/** The runtime parameters of one virtual host. What a value means is up to its component. */
export class Parameters {
  private readonly byComponent = new Map<string, Map<string, ParameterDefinition>>();

  find(component: string, name: string): ParameterDefinition | undefined {
    return this.byComponent.get(component)?.get(name);
  }

  all(component: string): ParameterDefinition[] {
    return [...(this.byComponent.get(component)?.values() ?? [])];
  }

  put(parameter: ParameterDefinition): void {
    const byName = this.byComponent.get(parameter.component) ?? new Map<string, ParameterDefinition>();
    this.byComponent.set(parameter.component, byName.set(parameter.name, parameter));
  }

  remove({ component, name }: ParameterDefinition): void {
    this.byComponent.get(component)?.delete(name);
  }
}

/** Returns a private copy, exactly as it will read back from the store. */
export function newParameterDefinition(request: ParameterDefinition): ParameterDefinition {
  const { vhost, component, name, value } = request;
  checkName('parameter name', name);
  if (name === '') throw preconditionFailed('a parameter needs a name');
  if (value === undefined || value === null) throw preconditionFailed('a parameter needs a value');
  const json = JSON.stringify(value);
  if (Buffer.byteLength(json) > MAX_VALUE_BYTES)
    throw preconditionFailed(`the value of a parameter may have ${MAX_VALUE_BYTES} bytes`);
  return { vhost, component, name, value: JSON.parse(json) };
}
