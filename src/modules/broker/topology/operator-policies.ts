import type { FieldTable, FieldValue } from '../../../codec/field-table.js';
import { preconditionFailed } from '../broker-error.js';
import type { ParameterDefinition, PolicyDefinition } from '../ports/topology-store.js';
import { quote } from '../quote.js';
import { newParameterDefinition } from './parameters.js';
import { checkPolicy } from './policies.js';

/** As in RabbitMQ, an operator policy is stored and exported as a parameter of this component. */
export const OPERATOR_POLICY = 'operator_policy';

type Merge = (own: FieldValue, imposed: FieldValue) => FieldValue;

const lower: Merge = (own, imposed) => (Number(own) < Number(imposed) ? own : imposed);
const higher: Merge = (own, imposed) => (Number(own) > Number(imposed) ? own : imposed);
const operators: Merge = (_own, imposed) => imposed;

/** The keys that an operator policy may have, and which value holds if the queue's policy has the key too. */
const MERGES: ReadonlyMap<string, Merge> = new Map([
  ['expires', lower],
  ['message-ttl', lower],
  ['max-length', lower],
  ['max-length-bytes', lower],
  // A negative limit is none.
  [
    'delivery-limit',
    (own, imposed) => (Number(own) < 0 || Number(imposed) < 0 ? higher : lower)(own, imposed),
  ],
  ['overflow', operators],
  ['queue-version', operators],
  ['queue-master-locator', operators],
  ['max-in-memory-length', lower],
  ['max-in-memory-bytes', lower],
  ['target-group-size', higher],
]);

/** What a queue's two policies set together. Its arguments meet that as they would one policy. */
export function effectivePolicy(
  policy: PolicyDefinition | undefined,
  operatorPolicy: PolicyDefinition | undefined,
): FieldTable | undefined {
  if (!policy || !operatorPolicy) return (policy ?? operatorPolicy)?.definition;
  const merged = { ...policy.definition };
  for (const [key, merge] of MERGES) {
    const [own, imposed] = [merged[key], operatorPolicy.definition[key]];
    if (imposed !== undefined) merged[key] = own === undefined ? imposed : merge(own, imposed);
  }
  return merged;
}

/** Throws `PRECONDITION_FAILED`, naming the fault. */
export function operatorPolicyParameter(policy: PolicyDefinition): ParameterDefinition {
  const { vhost, name, pattern, applyTo, priority, definition } = policy;
  const foreign = Object.keys(definition).filter((key) => !MERGES.has(key));
  if (foreign.length > 0) {
    throw preconditionFailed(
      `operator policy ${quote(name)} has unsupported keys: ${foreign.map(quote).join(', ')}; it may have ${[...MERGES.keys()].join(', ')}`,
    );
  }
  checkPolicy(policy);
  const value = { pattern, 'apply-to': applyTo, priority, definition };
  return newParameterDefinition({ vhost, component: OPERATOR_POLICY, name, value });
}

export function operatorPolicyOf({ vhost, name, value }: ParameterDefinition): PolicyDefinition {
  type Value = Pick<PolicyDefinition, 'pattern' | 'priority' | 'definition'>;
  const { 'apply-to': applyTo, ...rest } = value as Value & { 'apply-to': PolicyDefinition['applyTo'] };
  return { ...rest, vhost, name, applyTo };
}
