import { inspect, isDeepStrictEqual } from 'node:util';
import type { LoggerService } from '@nestjs/common';
import type { Channel } from 'amqplib';
import type { Settings } from '../settings.js';
import { quote } from '../text.js';
import { describeQueue } from './extensions.js';

const BUILT_IN_TYPES = new Map([
  ['amq.direct', 'direct'],
  ['amq.fanout', 'fanout'],
  ['amq.headers', 'headers'],
  ['amq.match', 'headers'],
]);

export function deadLetterQueueOf(queue: string): string {
  return `${queue}.dlq`;
}

/** Declares queues and exchanges as the module's options describe them, alike for both sides. */
export class Topology {
  /** The consumer groups of this app. Only their consumers declare them, since that sets what they select. */
  readonly groups = new Set<string>();
  private readonly reported = new Set<string>();

  constructor(
    private readonly settings: Settings,
    private readonly log: LoggerService,
  ) {}

  /** The arguments that the module's options give a queue, as plain values. */
  argumentsOf(queue: string): Record<string, unknown> {
    const { maxPriority, arguments: given } = this.settings.queues[queue] ?? {};
    const entries = Object.entries({
      ...given,
      ...(maxPriority !== undefined && { 'x-max-priority': maxPriority }),
    });
    return Object.fromEntries(
      entries.filter(([, value]) => value !== undefined).map(([name, value]) => [name, plainValueOf(value)]),
    );
  }

  listsQueue(name: string): boolean {
    return this.settings.streams.has(name) || (name in this.settings.queues && !this.groups.has(name));
  }

  exchangeType(name: string): string {
    return this.settings.exchanges[name]?.type ?? BUILT_IN_TYPES.get(name) ?? 'topic';
  }

  /** The type by whose rules an exchange routes. A delayed exchange names it in an argument. */
  routingTypeOf(name: string): string {
    const type = this.exchangeType(name);
    return type === 'x-delayed-message' ? (this.exchangeArgument(name, 'x-delayed-type') ?? type) : type;
  }

  alternateOf(name: string): string | undefined {
    return this.exchangeArgument(name, 'alternate-exchange');
  }

  private exchangeArgument(exchange: string, name: string): string | undefined {
    return this.settings.exchanges[exchange]?.arguments?.[name] as string | undefined;
  }

  async declareQueue(channel: Channel, name: string): Promise<void> {
    if (this.settings.streams.has(name)) return this.declareStream(channel, name);
    await channel.assertQueue(name, { ...this.settings.queues[name], durable: true });
    await this.reportDifferences(channel, name);
  }

  /** A stream that the module does not list is another app's to declare. */
  async declareStream(channel: Channel, name: string): Promise<void> {
    const plan = this.settings.streams.get(name);
    if (!plan) return;
    await channel.assertQueue(name, { durable: true, arguments: plan.arguments });
    if (plan.exchange === undefined) return;
    await this.provideExchange(channel, plan.exchange);
    for (const key of plan.routingKeys) await channel.bindQueue(name, plan.exchange, key);
  }

  async declareGroup(channel: Channel, name: string, following: Record<string, unknown>): Promise<void> {
    const options = this.settings.queues[name];
    const args = { ...options?.arguments, ...following };
    await channel.assertQueue(name, { ...options, arguments: args, durable: true });
    await this.reportDifferences(channel, name);
  }

  /** A broker accepts a redeclaration that differs in some arguments, and keeps the values that it has. */
  async reportDifferences(channel: Channel, queue: string): Promise<void> {
    const wanted = Object.entries(this.argumentsOf(queue));
    const described = wanted.length > 0 && (await describeQueue(channel, queue));
    if (!described) return;
    for (const [name, value] of wanted) {
      const actual = plainValueOf(described.arguments[name]);
      if (isDeepStrictEqual(value, actual)) continue;
      this.warnOnce(
        `The queue ${quote(queue)} has ${quote(name)} = ${show(value)} in MqModule's "queues", but ${show(actual)} in the broker, ` +
          'which keeps its own value. To change that, declare the queue anew.',
      );
    }
  }

  /** Queues are declared again on every connection, and one warning is enough. */
  warnOnce(warning: string): void {
    if (!this.reported.has(warning)) this.log.warn(warning);
    this.reported.add(warning);
  }

  /** One instance's copy of a broadcast queue. Its dead letters go where the other instances' do. */
  async declareBroadcastQueue(channel: Channel, name: string, sharedName: string): Promise<void> {
    const { maxPriority, arguments: given } = this.settings.queues[sharedName] ?? {};
    const deadLetters = given?.['x-dead-letter-exchange'] === undefined && {
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': deadLetterQueueOf(sharedName),
    };
    const options = { maxPriority, arguments: { ...deadLetters, ...given } };
    await channel.assertQueue(name, { ...options, durable: false, exclusive: true });
  }

  /** The exchange's streams come with it, so that they miss none of this app's publishes. */
  async declareExchange(channel: Channel, name: string): Promise<void> {
    await this.provideExchange(channel, name);
    for (const [stream, { exchange }] of this.settings.streams)
      if (exchange === name) await this.declareStream(channel, stream);
  }

  /** An exchange that is not ours to declare is checked instead, since publishing to a missing one closes the channel. */
  private async provideExchange(channel: Channel, name: string): Promise<void> {
    const { declare = true, arguments: given } = this.settings.exchanges[name] ?? {};
    if (!declare || name.startsWith('amq.')) await channel.checkExchange(name);
    else await channel.assertExchange(name, this.exchangeType(name), { durable: true, arguments: given });
  }
}

/** amqplib takes `{ '!': type, value }` for a value of a chosen type. */
function plainValueOf(value: unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, plainValueOf);
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  if ('!' in value && 'value' in value) return plainValueOf(value.value);
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, plainValueOf(inner)]));
}

function show(value: unknown): string {
  return value === undefined ? 'none' : inspect(value, { breakLength: Infinity });
}
