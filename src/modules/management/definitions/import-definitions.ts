import type { z } from 'zod';
import { errorMessage } from '../../../common/error-message.js';
import { forEachInSlices, mapInSlices } from '../../../common/slices.js';
import { RABBITMQ_MD5 } from '../../auth/passwords.js';
import { checkUserChange, type UserDirectory } from '../../auth/user-directory.js';
import type { UserChange } from '../../auth/user-store.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { TEN_YEARS_MS } from '../../broker/limits.js';
import type { PolicyDefinition } from '../../broker/ports/topology-store.js';
import { INERT_POLICY_KEYS } from '../../broker/queues/settings/settings-table.js';
import { describeResource, quote } from '../../broker/quote.js';
import { newGlobalParameter } from '../../broker/topology/global-parameters.js';
import { OPERATOR_POLICY, operatorPolicyParameter } from '../../broker/topology/operator-policies.js';
import type { Topology } from '../../broker/topology/topology.js';
import { BUILT_IN_EXCHANGES } from '../../broker/topology/virtual-host.js';
import { SHOVEL_COMPONENT } from '../../shovels/shovel-status.js';
import { refusal, validate } from '../input.js';
import { shovelParameter } from '../shovels/shovel-parameter.js';
import { decodeArguments } from './encoded-arguments.js';
import {
  type DefinitionsFile,
  fromPairs,
  POLICY_VALUE,
  readDefinitionsFile,
  type Section,
  SECTIONS,
} from './file-format.js';
import { exchangeRequest, LIMITS_OF_VHOST, queueRequest, userRecord, vhostChanges } from './schemas.js';
import { TopologyPlan } from './topology-plan.js';

const MAX_NOTICES = 1000;
/** They describe the RabbitMQ that wrote the file, and mean nothing anywhere else. */
const OWN_TO_RABBITMQ = [
  'internal_cluster_id',
  'imported_definition_hash_value',
  'exchange-delete-in-progress',
];

export interface ImportOptions {
  /** The virtual host that takes the file's topology, policies and parameters. Users are then not imported. */
  readonly into?: string | undefined;
  /** A queue or exchange that exists and differs is kept, so that the broker starts. */
  readonly isStart?: boolean;
  readonly isDryRun?: boolean;
  /** A refused entry is left out, with what depends on it, and the rest is imported. */
  readonly isPartial?: boolean;
}

export interface ImportReport {
  /** What it passed over. */
  readonly notices: string[];
  /** It is empty unless the import is partial. */
  readonly refused: string[];
}

/** Adds all that the file defines, in one transaction, or else nothing. */
export async function importDefinitions(
  topology: Topology,
  directory: UserDirectory,
  json: unknown,
  options: ImportOptions = {},
): Promise<ImportReport> {
  const file = readDefinitionsFile(json);
  return topology.edit(async () => {
    const run = new Import(topology, directory, file, options);
    if (options.into === undefined) await run.planBroker();
    await run.planSettings();
    await run.planContents();
    if (options.into === undefined) await run.planUsers();
    return run.finish();
  });
}

class Import {
  private readonly plan: TopologyPlan;
  private readonly userChanges: UserChange[] = [];
  private readonly problems: string[] = [];
  /** A refused entry makes all that depend on it fail too. Those errors are left out, since they would hide the cause. */
  private readonly echoes = new Set<string>();
  private readonly notices: string[] = [];

  constructor(
    private readonly topology: Topology,
    private readonly directory: UserDirectory,
    private readonly file: DefinitionsFile,
    private readonly options: ImportOptions,
  ) {
    this.plan = new TopologyPlan(topology, options.isStart ?? false, (text) => this.notices.push(text));
  }

  async planBroker(): Promise<void> {
    await this.each('vhosts', (vhost) => {
      this.plan.putVhost(vhost.name, vhostChanges(vhost));
      this.limit(vhost.name, vhost.limits);
    });
    await this.each('global_parameters', ({ name, value }) => {
      if (!OWN_TO_RABBITMQ.includes(name)) this.plan.putParameter(newGlobalParameter(name, value));
    });
  }

  async planSettings(): Promise<void> {
    const { plan } = this;
    await this.each('parameters', (parameter) => {
      const { component, name, value } = parameter;
      const vhost = this.vhostOf(parameter);
      if (component === 'vhost-limits') return this.limit(vhost, value);
      if (component === SHOVEL_COMPONENT)
        return plan.putParameter(shovelParameter(plan.requireVhost(vhost), name, fromPairs(value)));
      if (OWN_TO_RABBITMQ.includes(component)) return;
      if (component !== OPERATOR_POLICY)
        throw preconditionFailed(`the component ${quote(component)} is not supported`);
      const policy = this.policy('operator policy', vhost, name, validate(POLICY_VALUE, fromPairs(value)));
      plan.putParameter(operatorPolicyParameter(policy));
    });
    await this.each('policies', (policy) =>
      plan.putPolicy(this.policy('policy', this.vhostOf(policy), policy.name, policy)),
    );
  }

  async planContents(): Promise<void> {
    const { plan, notices } = this;
    // Such a name is the broker's to give, and RabbitMQ imports none either.
    const isReserved = (name: string): boolean => name.startsWith('amq.');
    await this.each('exchanges', ({ encoded_arguments: encoded, ...exchange }) => {
      const { name } = exchange;
      if (BUILT_IN_EXCHANGES.get(name) === exchange.type) return;
      if (name === '' || isReserved(name))
        return void notices.push(`left out the exchange ${quote(name)}, whose name is reserved`);
      exchange.arguments = decodeArguments(exchange.arguments, encoded);
      plan.declareExchange(this.vhostOf(exchange), exchangeRequest(name, exchange));
    });
    await this.each('queues', ({ encoded_arguments: encoded, ...queue }) => {
      if (queue.name === '' || isReserved(queue.name))
        return void notices.push(`left out the server-named queue ${quote(queue.name)}`);
      queue.arguments = decodeArguments(queue.arguments, encoded);
      const vhost = this.vhostOf(queue);
      if (queue.type && queue.type !== plan.defaultQueueTypeOf(vhost))
        queue.arguments['x-queue-type'] ??= queue.type;
      plan.declareQueue(vhost, queueRequest(queue.name, queue));
    });
    await this.each(
      'bindings',
      ({ destination_type: destinationKind, routing_key: routingKey, ...binding }) => {
        const { source, destination } = binding;
        // Lists of bindings show what the default exchange does, and files that were made from them have it too.
        const isImplicit = source === '' && routingKey === destination;
        if (destinationKind === 'queue' && (isImplicit || isReserved(destination))) return;
        if (source === '')
          return void notices.push(`left out a binding from the default exchange to ${quote(destination)}`);
        const args = decodeArguments(binding.arguments, binding.encoded_arguments);
        plan.bind(this.vhostOf(binding), {
          source,
          destination,
          destinationKind,
          routingKey,
          arguments: args,
        });
      },
    );
  }

  async planUsers(): Promise<void> {
    const names = new Set(this.directory.users.keys());
    const add = (change: UserChange): void => {
      checkUserChange(change);
      this.userChanges.push(change);
    };
    const requireOwner = (username: string, vhost: string): void => {
      if (!names.has(username)) throw preconditionFailed(`no user ${quote(username)}`);
      this.plan.requireVhost(vhost);
    };
    await this.each('users', async (user) => {
      if (user.administrator) user.tags ??= ['administrator'];
      // Until 3.6 there was one algorithm, and files did not name it.
      if (/^3\.[0-5]\./.test(this.file.version)) user.hashing_algorithm ??= RABBITMQ_MD5;
      add({ action: 'put', user: await userRecord(this.directory, user.name, user) });
      names.add(user.name);
    });
    await this.each('permissions', ({ user: username, ...permission }) => {
      requireOwner(username, permission.vhost);
      add({ action: 'put', permission: { username, ...permission } });
    });
    await this.each('topic_permissions', ({ user: username, ...permission }) => {
      requireOwner(username, permission.vhost);
      this.topology.context.coordinator.requireEverywhere('topic permissions');
      add({ action: 'put', topicPermission: { username, ...permission } });
    });
  }

  async finish(): Promise<ImportReport> {
    const { problems, options } = this;
    if (problems.length > 0 && !options.isPartial) throw refusal(['nothing was imported', ...problems]);
    const notices = firstOf(this.notices, (more) => `gave ${more} more notices`);
    const refused = firstOf(problems, (more) => `and ${more} more`);
    if (options.isDryRun) return { notices, refused };
    const changes = await mapInSlices(this.plan.changes(), (change) => change);
    await this.topology.commit(changes, (durable) => this.directory.commit(this.userChanges, durable));
    await forEachInSlices(notices, (notice) => this.topology.context.log.warn(`The import ${notice}`));
    return { notices, refused };
  }

  private limit(vhost: string, value: unknown): void {
    const limits = validate(LIMITS_OF_VHOST, fromPairs(value));
    this.plan.putVhost(vhost, { maxConnections: limits['max-connections'], maxQueues: limits['max-queues'] });
  }

  /** A key without effect stays in the policy, since it has a say in which queues match. */
  private policy(
    kind: string,
    vhost: string,
    name: string,
    { 'apply-to': applyTo, pattern, priority, definition }: z.output<typeof POLICY_VALUE>,
  ): PolicyDefinition {
    const subject = `${kind} ${quote(name)} in vhost ${quote(vhost)}`;
    for (const key of INERT_POLICY_KEYS.filter((each) => each in definition))
      this.notices.push(`skipped ${quote(key)} of ${subject}, which only tunes RabbitMQ's internals`);
    // RabbitMQ bounds these in a queue's arguments, but not in a policy.
    for (const key of ['message-ttl', 'expires']) {
      const value = definition[key];
      if ((typeof value !== 'number' && typeof value !== 'bigint') || value <= TEN_YEARS_MS) continue;
      definition[key] = TEN_YEARS_MS;
      this.notices.push(`lowered ${quote(key)} of ${subject} to ten years`);
    }
    return { vhost, name, pattern, applyTo, priority, definition };
  }

  private vhostOf({ vhost }: { vhost?: string | undefined }): string {
    const name = this.options.into ?? vhost;
    if (name === undefined) throw preconditionFailed('it names no vhost; import the file into one');
    this.plan.requireVhost(name);
    return name;
  }

  private each<Name extends Section>(
    section: Name,
    plan: (entry: z.output<(typeof SECTIONS)[Name]>) => unknown,
  ): Promise<void> {
    return forEachInSlices(this.file.lists[section].entries(), async ([index, entry]) => {
      try {
        await plan(validate(SECTIONS[section], entry) as Parameters<typeof plan>[0]);
      } catch (error) {
        if (this.echoes.has(errorMessage(error)) && !this.options.isPartial) return;
        const { name, vhost } = (entry ?? {}) as { name?: unknown; vhost?: unknown };
        if (typeof name === 'string')
          this.echoes.add(absence(section, name, this.options.into ?? String(vhost)));
        const place = `${section}[${index}]${typeof name === 'string' ? ` ${quote(name.slice(0, 80))}` : ''}`;
        this.problems.push(
          ...errorMessage(error)
            .split('\n')
            .map((problem) => `${place}: ${problem}`),
        );
      }
    });
  }
}

function firstOf(lines: readonly string[], describeRest: (count: number) => string): string[] {
  const more = lines.length - MAX_NOTICES;
  return [...lines.slice(0, MAX_NOTICES), ...(more > 0 ? [describeRest(more)] : [])];
}

function absence(section: Section, name: string, vhost: string): string {
  const kind = section.slice(0, -1);
  return kind === 'queue' || kind === 'exchange'
    ? `no ${describeResource(kind, name, vhost)}`
    : `no ${kind} ${quote(name)}`;
}
