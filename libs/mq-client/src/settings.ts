import { isDeepStrictEqual } from 'node:util';
import { checkDuration, checkText, checkWhole, MAX_NAME_BYTES, MAX_TIMER_MS } from './checks.js';
import type { HandlerOptions } from './contracts/contract.js';
import { jsonSerializer } from './json-serializer.js';
import type { MqModuleOptions } from './options.js';
import { planStreams, type StreamPlan } from './streams/stream-plan.js';
import { quote } from './text.js';

export const DEFAULT_NAME = 'nestmq-client';

type Optional = 'connection' | 'classSerializer' | 'patternQueue' | 'tls' | 'maxMessageBytes';

export type Settings = Required<Omit<MqModuleOptions, Optional | 'url' | 'streams'>> &
  Pick<MqModuleOptions, Optional> & {
    urls: readonly URL[];
    streams: ReadonlyMap<string, StreamPlan>;
    /** The queues whose name in the broker differs from that in the code. */
    queueNames: ReadonlyMap<string, string>;
  };

export function resolveSettings(options: MqModuleOptions, connection?: string): Settings {
  const duration = (name: keyof MqModuleOptions, fallback: number): number => {
    const value = options[name] === Infinity ? MAX_TIMER_MS : (options[name] ?? fallback);
    return checkDuration(`MqModule's ${name}`, value, 0, MAX_TIMER_MS);
  };
  const limit = (name: keyof MqModuleOptions, fallback?: number): number =>
    checkWhole(`MqModule's ${name}`, options[name] ?? fallback, 1, Number.MAX_SAFE_INTEGER);
  const queueNames = queueNamesOf(options);
  return {
    urls: parseUrls(options.url),
    connection,
    queueNames,
    queues: byBothNames(options.queues, queueNames),
    exchanges: byName(options.exchanges),
    streams: planStreams(options),
    consumers: byBothNames(options.consumers, queueNames),
    patternQueue: options.patternQueue,
    serializer: options.serializer ?? jsonSerializer,
    classSerializer: options.classSerializer,
    tls: options.tls,
    name: options.name ?? DEFAULT_NAME,
    waitForBroker: options.waitForBroker ?? true,
    connectTimeoutMs: duration('connectTimeoutMs', 60_000),
    publishTimeoutMs: duration('publishTimeoutMs', 10_000),
    requestTimeoutMs: duration('requestTimeoutMs', 30_000),
    shutdownTimeoutMs: duration('shutdownTimeoutMs', 25_000),
    maxPendingMessages: limit('maxPendingMessages', 100_000),
    maxPendingBytes: limit('maxPendingBytes', 256 * 1024 * 1024),
    maxMessageBytes: options.maxMessageBytes === undefined ? undefined : limit('maxMessageBytes'),
  };
}

/** The name in the broker of the queue that the app's code calls `name`. */
export function queueNameOf({ queueNames }: Settings, name: string): string {
  return queueNames.get(name) ?? name;
}

/** A handler's options, with those that the module has for its queue laid over them. */
export function consumerOptionsOf(settings: Settings, name: string, own: HandlerOptions): HandlerOptions {
  // A setting that `ConfigService` does not have leaves the decorator's in place.
  const overrides = Object.entries(settings.consumers[name] ?? {}).filter(([, value]) => value !== undefined);
  const merged = { ...own, ...Object.fromEntries(overrides) };
  if (own.batch && merged.batch) merged.batch = { ...own.batch, ...merged.batch };
  return merged;
}

/** Two feature modules may register one connection, as long as they mean the same by it. */
export function checkSameSettings(first: Settings, second: Settings): void {
  const comparable = ({ urls, queueNames: _derived, ...rest }: Settings): Record<string, unknown> => ({
    url: urls.map(String),
    ...rest,
  });
  const [left, right] = [comparable(first), comparable(second)];
  const differing = Object.keys(left).find((name) => !isDeepStrictEqual(left[name], right[name]));
  if (differing === undefined) return;
  const name =
    first.connection === undefined ? 'no connection name' : `the connection ${quote(first.connection)}`;
  throw new Error(
    `MqModule is registered twice with ${name}, and the two differ in ${differing}. ` +
      "Register it once, or give each a name of its own, such as connection: 'eu'.",
  );
}

/** A queue's dead-letter queue is renamed with it. */
function queueNamesOf({ consumers }: MqModuleOptions): Map<string, string> {
  const renamed = Object.entries(consumers ?? {}).flatMap(([name, overrides]): [string, string][] => {
    if (overrides?.queue === undefined) return [];
    return [
      [name, checkText(`MqModule's consumers[${quote(name)}].queue`, overrides.queue, 1, MAX_NAME_BYTES)],
    ];
  });
  const deadLetters = renamed.map((names) => names.map((name) => `${name}.dlq`) as [string, string]);
  return new Map([...deadLetters, ...renamed]);
}

/** The entry of a renamed queue is found by its name in the broker too. */
function byBothNames<Value>(
  entries: Record<string, Value> | undefined,
  queueNames: ReadonlyMap<string, string>,
): Record<string, Value> {
  const both = byName(entries);
  for (const [name, value] of Object.entries(both)) both[queueNames.get(name) ?? name] ??= value;
  return both;
}

/** The result has no prototype, so that a queue may be called `constructor`. */
function byName<Value>(entries: Record<string, Value> | undefined): Record<string, Value> {
  return Object.assign(Object.create(null) as Record<string, Value>, entries);
}

/** The error does not show the text, which may hold a password. */
function parseUrls(given: MqModuleOptions['url']): URL[] {
  const texts = [given].flat();
  const isAmqp = (text: string): boolean => URL.canParse(text) && /^\s*amqps?:\/\/[^/]/i.test(text);
  if (texts.length > 0 && texts.every(isAmqp)) return texts.map((text) => new URL(text));
  throw new Error(
    "MqModule's url must look like amqp://user:password@host:5672/vhost, or be a list of such. " +
      'Percent-encode special characters in the password and the virtual host.',
  );
}
