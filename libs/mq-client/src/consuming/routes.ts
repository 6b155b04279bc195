import type { Topology } from '../connection/topology.js';
import { scheduleIdOf } from '../schedules/handler-schedules.js';
import { offsetOf } from '../streams/position.js';
import { quote } from '../text.js';
import type { Delivery } from './delivery.js';
import type { Recipient } from './queue-plan.js';
import { topicMatches, topicsOverlap, wordsOf } from './topic.js';

interface Route {
  readonly recipient: Recipient;
  /** In a consumer group, this is the stream, which selects by key as a topic exchange does. */
  readonly exchange: string;
  readonly exchangeType: string;
  readonly key: string;
  readonly words: readonly string[];
}

/** An exchange, and the routing keys that a message had there: its own, and those of its `CC` header. */
interface Address {
  readonly exchange: string;
  readonly keys: readonly string[];
}

export interface Binding {
  readonly exchange: string;
  readonly key: string;
  readonly filter: string | undefined;
}

/** Which of a queue's handlers takes which message, and the bindings that bring those messages. */
export class Routes {
  private readonly routes: Route[];
  /** It names no exchange, and takes whatever no other does. */
  private readonly catchAll: Recipient | undefined;

  /** Throws if one message could fit two handlers. */
  constructor(
    queue: string,
    private readonly recipients: readonly Recipient[],
    private readonly topology: Topology,
  ) {
    this.routes = recipients.flatMap((recipient) => routesOf(recipient, topology));
    const unbound = recipients.filter(({ options }) => (options.exchange ?? options.stream) === undefined);
    const rivals = unbound.length > 1 ? unbound : this.findRivals();
    if (rivals) {
      throw new Error(
        `${rivals[0]!.name} and ${rivals[1]!.name} could both take a message from ${quote(queue)}. ` +
          'Give them routing keys or tags that do not overlap, or a queue each.',
      );
    }
    this.catchAll = unbound[0];
  }

  /** A broker keeps one binding for an exchange and key, so the handlers' conditions are joined. */
  bindings(): Binding[] {
    // A group's selection is replaced as a whole, so a handler that was left out of it would get nothing.
    const declared = this.routes.filter(
      ({ recipient }) => this.follows || recipient.options.declare !== false,
    );
    return declared.flatMap((route) => {
      const same = declared.filter(({ exchange, key }) => exchange === route.exchange && key === route.key);
      if (same[0] !== route) return [];
      const conditions = same.map(({ recipient }) => conditionOf(recipient));
      const filter = conditions.includes('') ? undefined : conditions.join(' OR ');
      return [{ exchange: route.exchange, key: route.key, filter }];
    });
  }

  /** A delivery does not say which binding it came by, so that is worked out, from the surest sign to the least. */
  recipientOf(delivery: Delivery): Recipient | undefined {
    const { routes, catchAll } = this;
    if (routes.length === 0) return catchAll;
    const scheduleId = delivery.exchange === '' ? delivery.headers['x-schedule-id'] : undefined;
    const scheduled =
      scheduleId !== undefined && this.recipients.find((each) => scheduleIdOf(each) === scheduleId);
    if (scheduled) return scheduled;
    const tag = textOf(delivery.headers['x-tag']);
    const addresses = addressesOf(delivery);
    if (this.follows && offsetOf(delivery.headers) !== undefined) {
      const { keys } = addresses.at(-1)!;
      return routes.find((route) => keys.some((key) => fits(route, key, tag)))?.recipient;
    }
    for (const { exchange, keys } of addresses) {
      const route = this.routeFrom(exchange, keys, tag);
      if (route) return route.recipient;
    }
    for (const exchange of delivery.routedBy ?? []) {
      const route = this.routeFrom(exchange, addresses.at(-1)!.keys, tag);
      if (route) return route.recipient;
    }
    // It came by a binding to a known exchange that this code lacks, such as one that the next version adds.
    if (addresses.some(({ exchange }) => this.isBound(exchange))) return catchAll;
    return this.inferRecipient(addresses.at(-1)!, tag);
  }

  /** Whether a message that fits no handler may have passed on to another handler's exchange, as only the broker knows. */
  needsTrace({ exchange, routedBy }: Delivery): boolean {
    return (
      !routedBy &&
      !this.follows &&
      exchange !== '' &&
      this.routes.some((route) => route.exchange !== exchange)
    );
  }

  private get follows(): boolean {
    return this.recipients[0]!.options.stream !== undefined;
  }

  private isBound(exchange: string): boolean {
    return this.routes.some((route) => route.exchange === exchange);
  }

  /** The route that fits a message to `exchange`, there or at one of its alternate exchanges. */
  private routeFrom(exchange: string, keys: readonly string[], tag: string | undefined): Route | undefined {
    const tried: string[] = [];
    for (
      let name: string | undefined = exchange;
      name && !tried.includes(name);
      name = this.topology.alternateOf(name)
    ) {
      tried.push(name);
      for (const key of keys) {
        const found = this.routes.find((route) => route.exchange === name && fits(route, key, tag));
        if (found) return found;
      }
    }
    return undefined;
  }

  /** For a message that came straight to the queue, or through exchanges that the app does not know. */
  private inferRecipient({ exchange, keys }: Address, tag: string | undefined): Recipient | undefined {
    const { routes, recipients, catchAll } = this;
    const tagged = routes.filter((route) => takesTag(route, tag));
    // The key of a message that came straight is the queue's name, which tells nothing.
    const fitting =
      exchange === '' ? tagged : tagged.filter((route) => keys.some((key) => fits(route, key, tag)));
    const byKey = exchange === '' ? undefined : onlyRecipient(fitting.filter(selectsByKey));
    if (byKey || catchAll) return byKey ?? catchAll;
    if (recipients.length === 1 && (tag === undefined || tagged.length > 0)) return recipients[0];
    return onlyRecipient(fitting);
  }

  private findRivals(): Recipient[] | undefined {
    for (const [index, left] of this.routes.entries()) {
      const right = this.routes.slice(index + 1).find((other) => overlap(left, other));
      if (right) return [left.recipient, right.recipient];
    }
    return undefined;
  }
}

function routesOf(recipient: Recipient, topology: Topology): Route[] {
  const { stream, exchange = stream, routingKey } = recipient.options;
  if (exchange === undefined) return [];
  if (stream === undefined && topology.exchangeType(exchange) === 'direct' && routingKey === undefined) {
    throw new Error(`${recipient.name}: the direct exchange ${quote(exchange)} needs routingKey`);
  }
  // A handler that names no key takes every message that its exchange sends it.
  const routingType = stream === undefined ? topology.routingTypeOf(exchange) : 'topic';
  const exchangeType = routingKey === undefined ? 'fanout' : routingType;
  return [routingKey ?? '#']
    .flat()
    .map((key) => ({ recipient, exchange, exchangeType, key, words: wordsOf(key) }));
}

/** Where a message was sent to reach this queue: this time, and then on an earlier visit, if it has come back. */
function addressesOf({ message: { fields }, headers, exchange, routingKey, source }: Delivery): Address[] {
  const copyKeys = textsOf(
    headers.CC ?? (headers['x-original-queue'] === source.brokerQueue && headers['x-original-cc']),
  );
  const addresses = [{ exchange: fields.exchange, keys: [fields.routingKey, ...copyKeys] }];
  if (exchange !== fields.exchange || routingKey !== fields.routingKey)
    return [...addresses, { exchange, keys: [routingKey, ...copyKeys] }];
  const deaths: unknown = headers['x-death'];
  if (exchange !== '' || !Array.isArray(deaths)) return addresses;
  // It was dead-lettered from this queue, and a queue with a TTL has sent it back.
  const death = deaths.findLast((entry) => entry?.queue === source.brokerQueue) as
    Record<string, unknown> | undefined;
  if (death) addresses.push({ exchange: textOf(death.exchange) ?? '', keys: textsOf(death['routing-keys']) });
  return addresses;
}

/** Some clients send text as bytes. */
function textOf(value: unknown): string | undefined {
  return typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
}

function textsOf(list: unknown): string[] {
  return Array.isArray(list) ? list.flatMap((value) => textOf(value) ?? []) : [];
}

function takesTag({ recipient }: Route, tag: string | undefined): boolean {
  return recipient.options.tags?.includes(tag as string) !== false;
}

function fits(route: Route, routingKey: string, tag: string | undefined): boolean {
  if (!takesTag(route, tag)) return false;
  if (routingKey === route.key) return true;
  if (route.exchangeType === 'topic') return topicMatches(route.words, wordsOf(routingKey));
  return route.exchangeType !== 'direct';
}

function selectsByKey({ exchangeType, key }: Route): boolean {
  return exchangeType === 'direct' || (exchangeType === 'topic' && key !== '#');
}

function onlyRecipient(routes: readonly Route[]): Recipient | undefined {
  return routes.every(({ recipient }) => recipient === routes[0]!.recipient)
    ? routes[0]?.recipient
    : undefined;
}

function overlap(left: Route, right: Route): boolean {
  if (left.recipient === right.recipient || left.exchange !== right.exchange) return false;
  const [leftTags, rightTags] = [left.recipient.options.tags, right.recipient.options.tags];
  if (leftTags && rightTags && !leftTags.some((tag) => rightTags.includes(tag))) return false;
  if (left.exchangeType !== right.exchangeType) return true;
  if (left.exchangeType === 'topic') return topicsOverlap(left.words, right.words);
  return left.exchangeType !== 'direct' || left.key === right.key;
}

function conditionOf({ options: { tags, filter } }: Recipient): string {
  const literals = tags?.map((tag) => `'${tag.replaceAll("'", "''")}'`);
  const parts = [literals && `"x-tag" IN (${literals.join(', ')})`, filter && `(${filter})`];
  return parts.filter(Boolean).join(' AND ');
}
