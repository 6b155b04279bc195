import type { FieldTable } from '../../../codec/field-table.js';
import { VERSION } from '../../../version.js';
import { RABBITMQ_SHA256, SCRYPT } from '../../auth/passwords.js';
import { onlyLooks, type UserDirectory } from '../../auth/user-directory.js';
import type { Exchange } from '../../broker/exchanges/exchange.js';
import { describeResource, quote } from '../../broker/quote.js';
import { GLOBAL } from '../../broker/topology/global-parameters.js';
import { OPERATOR_POLICY } from '../../broker/topology/operator-policies.js';
import type { Topology } from '../../broker/topology/topology.js';
import { BUILT_IN_EXCHANGES, type VirtualHost } from '../../broker/topology/virtual-host.js';
import { forEachInSlices, mapInSlices } from '../../../common/slices.js';
import type { PermissionRecord, UserRecord } from '../../auth/user-store.js';
import { QUEUE_EXTENSIONS } from '../../broker/queues/settings/settings-table.js';
import { SHOVEL_COMPONENT } from '../../shovels/shovel-status.js';
import { hasPasswords, shovelParameterView } from '../shovels/shovel-parameter.js';
import {
  limitParameters,
  permissionView,
  topicPermissionView,
  userView,
  vhostFields,
} from '../views/access.js';
import type { View } from '../views/fields.js';
import {
  bindingFields,
  exchangeFields,
  globalParameterView,
  policyView,
  queueFields,
} from '../views/topology.js';
import { encodeArguments, typedArguments } from './encoded-arguments.js';

/** The version whose API and files ours follow. Tools read it to decide what they may ask for. */
export const RABBITMQ_VERSION = '4.2.0';

/** What RabbitMQ lacks, of queues and of bindings. As arguments they have the prefix `x-`; in a policy they have none. */
const EXTENSIONS = [...QUEUE_EXTENSIONS, 'filter'];
const RABBITMQ_EXCHANGE_TYPES = ['direct', 'fanout', 'topic', 'headers', 'x-consistent-hash'];

/** Definitions in RabbitMQ's format. `left_out` lists shovels' passwords and, with `forRabbitmq`, what RabbitMQ lacks. */
export class DefinitionsExport {
  private readonly leftOut: string[] = [];
  private readonly sections = {
    parameters: [] as View[],
    policies: [] as View[],
    queues: [] as View[],
    exchanges: [] as View[],
    bindings: [] as View[],
  };

  constructor(private readonly forRabbitmq: boolean) {}

  async ofAll(topology: Topology, directory: UserDirectory, clusterName: string): Promise<View> {
    const vhosts = [...topology.vhosts.values()];
    const users = await mapInSlices(directory.users.values(), (user) => this.user(user));
    await forEachInSlices(vhosts, (vhost) => this.add(vhost));
    return this.file({
      rabbitmq_definition_format: 'cluster',
      original_cluster_name: clusterName,
      users,
      vhosts: vhosts.map(({ definition }) => vhostFields(definition)),
      permissions: directory.permissions().flatMap((each) => this.permission(each)),
      topic_permissions: await mapInSlices(directory.topicPermissions.records(), topicPermissionView),
      global_parameters: topology.globalParameters.all(GLOBAL.component).map(globalParameterView),
    });
  }

  async ofVhost(vhost: VirtualHost): Promise<View> {
    await this.add(vhost);
    for (const section of Object.values(this.sections))
      await forEachInSlices(section, (entry) => (entry.vhost = undefined));
    const { description, metadata } = vhostFields(vhost.definition);
    return this.file({
      rabbitmq_definition_format: 'single_virtual_host',
      original_vhost_name: vhost.name,
      description,
      metadata,
    });
  }

  private file(rest: View): View {
    const versions = {
      rabbit_version: RABBITMQ_VERSION,
      rabbitmq_version: RABBITMQ_VERSION,
      product_name: 'NestMQ',
      product_version: VERSION,
    };
    const hasGaps = this.forRabbitmq || this.leftOut.length > 0;
    return { ...versions, ...rest, ...this.sections, ...(hasGaps && { left_out: this.leftOut }) };
  }

  private user(user: UserRecord): View {
    if (!this.forRabbitmq) return userView(user);
    const name = `user ${quote(user.name)}`;
    if (user.maxQueues !== null) this.leftOut.push(`the limit max-queues of ${name}`);
    if (user.hashingAlgorithm === SCRYPT) this.leftOut.push(`the scrypt password of ${name}`);
    const password = user.hashingAlgorithm === SCRYPT && {
      passwordHash: '',
      hashingAlgorithm: RABBITMQ_SHA256,
    };
    return userView({ ...user, ...password, maxQueues: null });
  }

  /** Without its pattern `look`, a permission that has no other would still let the user connect. */
  private permission(permission: PermissionRecord): View[] {
    if (!this.forRabbitmq || permission.look === '') return [permissionView(permission)];
    this.leftOut.push(
      `the permission look of user ${quote(permission.username)} in vhost ${quote(permission.vhost)}`,
    );
    return onlyLooks(permission) ? [] : [permissionView({ ...permission, look: '' })];
  }

  private async add(vhost: VirtualHost): Promise<void> {
    const { parameters, policies, queues, exchanges } = this.sections;
    parameters.push(...limitParameters(vhost.definition));
    for (const parameter of vhost.parameters.all(OPERATOR_POLICY)) parameters.push({ ...parameter });
    for (const shovel of vhost.parameters.all(SHOVEL_COMPONENT)) {
      parameters.push(shovelParameterView(shovel));
      if (hasPasswords(shovel))
        this.leftOut.push(`the passwords of shovel ${quote(shovel.name)} in vhost ${quote(vhost.name)}`);
    }
    for (const policy of vhost.policies.all()) {
      const definition = this.portable(
        policy.definition,
        '',
        `policy ${quote(policy.name)} in vhost ${quote(vhost.name)}`,
      );
      if (Object.keys(definition).length > 0) policies.push(policyView({ ...policy, definition }));
    }
    await forEachInSlices(vhost.queues.values(), ({ definition: queue }) => {
      if (queue.exclusive) return;
      const subject = describeResource('queue', queue.name, vhost.name);
      const fields = queueFields({ ...queue, arguments: this.portable(queue.arguments, 'x-', subject) });
      queues.push(this.typed(fields, queue.arguments, subject));
    });
    await forEachInSlices(vhost.exchanges.values(), async (exchange) => {
      const { definition } = exchange;
      const subject = describeResource('exchange', exchange.name, vhost.name);
      if (this.lacks(exchange)) {
        return void this.leftOut.push(`${subject}, of type ${quote(definition.type)}, with its bindings`);
      }
      if (!BUILT_IN_EXCHANGES.has(exchange.name))
        exchanges.push(this.typed(exchangeFields(definition), definition.arguments, subject));
      await this.addBindings(exchange);
    });
  }

  private addBindings(exchange: Exchange): Promise<void> {
    return forEachInSlices(exchange.bindings.values(), ({ definition: binding, target }) => {
      if (target.kind === 'queue' ? target.definition.exclusive : this.lacks(target)) return;
      const subject = `the binding from ${quote(binding.source)} to ${describeResource(target.kind, target.name, binding.vhost)}`;
      const fields = bindingFields({
        ...binding,
        arguments: this.portable(binding.arguments, 'x-', subject),
      });
      this.sections.bindings.push(this.typed(fields, binding.arguments, subject));
    });
  }

  private typed(fields: View, args: FieldTable, subject: string): View {
    if (!this.forRabbitmq) return Object.assign(fields, { encoded_arguments: encodeArguments(args) });
    for (const name of typedArguments(args)) this.leftOut.push(`the type of ${quote(name)} of ${subject}`);
    return fields;
  }

  private lacks({ definition }: Exchange): boolean {
    return this.forRabbitmq && !RABBITMQ_EXCHANGE_TYPES.includes(definition.type);
  }

  private portable(table: FieldTable, prefix: string, subject: string): FieldTable {
    const ours = this.forRabbitmq
      ? EXTENSIONS.map((name) => prefix + name).filter((name) => name in table)
      : [];
    for (const name of ours) this.leftOut.push(`${name} of ${subject}`);
    return Object.fromEntries(Object.entries(table).filter(([name]) => !ours.includes(name)));
  }
}
