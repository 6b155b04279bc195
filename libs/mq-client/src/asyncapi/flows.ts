import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { LIMIT_OPTIONS } from '../consuming/limits.js';
import { type Address, type HandlerOptions, type Terms, termsOf } from '../contracts/contract.js';
import type { MqRuntime } from '../mq-runtime.js';
import { controllerMethods, patternsOf, prototypesOf } from '../nest/discovery.js';
import { publishMarksOf } from '../nest/mq-publish.decorator.js';
import { PatternRecipient } from '../nest/pattern-recipient.js';
import type { MqTarget } from '../options.js';
import type { Registration } from '../registration.js';
import { queueNameOf } from '../settings.js';
import { quote } from '../text.js';

/** One kind of message that an app sends or handles, at one address. */
export interface Flow {
  readonly action: 'send' | 'receive';
  /** The method, such as `Orders.create`, or what else tells it from the others. */
  readonly name: string;
  readonly runtime: MqRuntime;
  /** A queue has its name in the broker. A routing key is absent if it is computed. */
  readonly address: Address;
  readonly terms?: Terms;
  /** For a handler of Nest's `{ pattern, data }` envelope. */
  readonly envelope?: { readonly pattern: unknown; readonly isEvent: boolean };
  /** What AsyncAPI has no field for. */
  readonly details?: object;
}

/** A target that the app's code sends to, with the name of its broker if that has one. */
export type Sent = MqTarget | (Exclude<MqTarget, string> & { connection?: string });

/** The consumer options that bear on which messages a handler gets, and when. */
const DETAILS = [
  'stream',
  'tags',
  'filter',
  'broadcast',
  'schedule',
  ...LIMIT_OPTIONS,
] as const satisfies (keyof HandlerOptions)[];

export function findFlows(
  modules: ModulesContainer,
  registrations: readonly Registration[],
  sends: readonly Sent[],
): Flow[] {
  const runtimeOf = (connection: string | undefined, user: string): MqRuntime => {
    const found = registrations.find(({ runtime }) => runtime.settings.connection === connection);
    if (found) return found.runtime;
    const wanted = connection === undefined ? 'no connection name' : `the connection ${quote(connection)}`;
    throw new Error(`${user} has ${wanted}, and no MqModule is registered so`);
  };
  const decorated = prototypesOf(modules).flatMap((prototype) =>
    new MetadataScanner().getAllMethodNames(prototype).flatMap((method) =>
      publishMarksOf(prototype, method).map(({ connection, contract, spec }) => {
        const name = `${prototype.constructor.name}.${method}`;
        return sendFlow(runtimeOf(connection, name), contract ?? spec, name);
      }),
    ),
  );
  const listed = sends.map((target, index) => {
    const address = typeof target === 'string' ? { queue: target } : target;
    return sendFlow(runtimeOf((address as { connection?: string }).connection, `sends[${index}]`), address);
  });
  // This plans the handlers' schedules, whose contracts then count as sent.
  const received = registrations.flatMap((each) => receiveFlows(modules, each));
  const declared = [...decorated, ...listed];
  const seen = registrations
    .flatMap(({ runtime }) =>
      [...runtime.sentContracts.values()].map((contract) => sendFlow(runtime, contract)),
    )
    .filter(
      (flow) => !declared.some(({ runtime, terms }) => runtime === flow.runtime && terms === flow.terms),
    );
  return [...received, ...declared, ...seen];
}

function sendFlow(runtime: MqRuntime, target: object, method?: string): Flow {
  const terms = termsOf(target);
  const { queue, exchange, routingKey = terms?.routingKeyOf ?? '' } = target as Address;
  const key = typeof routingKey === 'string' ? routingKey : undefined;
  // The default exchange routes by a queue's name.
  const named = queue ?? (exchange === '' ? key : undefined);
  const address =
    named === undefined ? { exchange, routingKey: key } : { queue: queueNameOf(runtime.settings, named) };
  return {
    action: 'send',
    name: method ?? `send ${terms?.name ?? named ?? (key || exchange)}`,
    runtime,
    address,
    terms,
  };
}

function receiveFlows(modules: ModulesContainer, { runtime, consumers }: Registration): Flow[] {
  return consumers.all.flatMap(({ queue, recipients }) =>
    recipients.flatMap((recipient) => {
      const options: HandlerOptions = recipient.options;
      const addresses = sourcesOf(runtime, queue, options);
      const details = { queue, ...Object.fromEntries(DETAILS.map((name) => [name, options[name]])) };
      const handlers =
        recipient instanceof PatternRecipient
          ? patternHandlers(modules)
          : [{ name: recipient.name, terms: termsOf(options.message) }];
      return handlers.flatMap((handler) =>
        addresses.map((address): Flow => ({ action: 'receive', runtime, address, details, ...handler })),
      );
    }),
  );
}

/** Where a handler's messages are published. For a consumer group, that is the stream's exchange if it is known. */
function sourcesOf({ settings }: MqRuntime, queue: string, options: HandlerOptions): Address[] {
  const { stream, message } = options;
  const plan = stream === undefined ? undefined : settings.streams.get(stream);
  const exchange =
    options.exchange ?? (stream && ((message as Address | undefined)?.exchange ?? plan?.exchange));
  if (!exchange) return [{ queue: stream ?? queue }];
  return [options.routingKey ?? plan?.routingKeys ?? '#']
    .flat()
    .map((routingKey) => ({ exchange, routingKey }));
}

function patternHandlers(modules: ModulesContainer): Pick<Flow, 'name' | 'envelope'>[] {
  return controllerMethods(modules).flatMap((target) => {
    const { patterns, isEvent } = patternsOf(target);
    const name = `${target.controller.name}.${target.method}`;
    return patterns.map((pattern) => ({ name, envelope: { pattern, isEvent } }));
  });
}
