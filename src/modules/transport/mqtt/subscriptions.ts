import type { ISubscribePacket, ISubscription, IUnsubscribePacket, QoS } from 'mqtt-packet';
import { forEachInSlices } from '../../../common/slices.js';
import type { Acceptance } from '../../broker/api/types.js';
import { quote } from '../../broker/quote.js';
import type { ClientContext } from './client-context.js';
import { MqttError, notStored, protocolError, REASON } from './mqtt-error.js';
import { sharedQueueOf } from './mqtt-session.js';
import type { OutgoingPublishes } from './outgoing-publishes.js';
import { isShared, type Subscription } from './subscription-table.js';
import { bindingKeyOf, parseFilter, TOPIC_EXCHANGE } from './topics.js';

const MAX_SUBSCRIPTIONS = 1000;
/** In a cluster this queue is placed on its client's node, so that the loss of another node does not affect it. */
const TRANSIENT_QUEUE = { durable: false, arguments: { 'x-queue-leader-locator': 'client-local' } };
/** A virtual host's default type does not apply, since a session needs an exclusive consumer and unlimited redeliveries. */
const DURABLE_QUEUE = { durable: true, arguments: { 'x-queue-type': 'classic' } };
const RETAIN_HANDLING = { always: 0, ifNew: 1 };

/** SUBSCRIBE and UNSUBSCRIBE (3.8, 3.10), as bindings from `amq.topic` and consumers of their queues. */
export class Subscriptions {
  private readonly consumerTags = new Map<string, string>();

  constructor(
    private readonly context: ClientContext,
    private readonly publishes: OutgoingPublishes,
  ) {}

  /** Declares a resumed session's queues and bindings again, which checks permissions and repairs what a crash left. */
  async resume(): Promise<void> {
    const { session } = this.context;
    if (session.hasQueue) await this.consume(session.queue, false);
    await forEachInSlices(session.subscriptions.all(), (subscription) => this.open(subscription));
  }

  async subscribe({ subscriptions, messageId, properties }: ISubscribePacket): Promise<void> {
    const { connection, writer, session } = this.context;
    if (subscriptions.length === 0) throw protocolError('a SUBSCRIBE has no filter');
    if (subscriptions.some(({ topic, nl }) => nl && topic.startsWith('$share/')))
      throw protocolError('a shared subscription cannot have No Local');
    const granted: number[] = [];
    const wantingRetained = new Set<string>();
    let refusal: MqttError | undefined;
    await forEachInSlices(subscriptions, async (request) => {
      try {
        const { rh = RETAIN_HANDLING.always } = request;
        const wantsRetained =
          rh === RETAIN_HANDLING.always ||
          (rh === RETAIN_HANDLING.ifNew && !session.subscriptions.find(request.topic));
        const subscription = this.describe(request, properties?.subscriptionIdentifier);
        await this.add(subscription);
        granted.push(subscription.qos);
        if (wantsRetained && !isShared(subscription)) wantingRetained.add(subscription.filter);
      } catch (error) {
        refusal = MqttError.refusal(error);
        granted.push(writer.protocolVersion === 5 ? refusal.reasonCode : REASON.unspecified);
      }
    });
    if (refusal) connection.gateway.warn(`a subscription was refused: ${refusal.message}`);
    const { retained } = this.context.vhost;
    if (wantingRetained.size > 0) await retained.refresh();
    connection.requireOpen();
    writer.send({ cmd: 'suback', messageId, granted, properties: writer.problem(refusal) });
    for (const filter of wantingRetained) session.backlog.add(filter, retained.version);
    this.publishes.sendWaiting();
  }

  async unsubscribe({ unsubscriptions, messageId }: IUnsubscribePacket): Promise<void> {
    const { session, writer } = this.context;
    if (unsubscriptions.length === 0) throw protocolError('an UNSUBSCRIBE has no filter');
    const granted: number[] = [];
    await forEachInSlices(unsubscriptions, async (name) => {
      const subscription = session.subscriptions.find(name);
      if (subscription) await this.remove(subscription);
      granted.push(subscription ? REASON.success : REASON.noSubscriptionExisted);
    });
    writer.send({ cmd: 'unsuback', messageId, granted });
  }

  /** A shared message that was not acknowledged goes to another member, which QoS 2 would forbid. */
  private describe(
    { topic: name, qos, nl, rap }: ISubscription,
    identifier: number | undefined,
  ): Subscription {
    const { filter, isShared } = parseFilter(name);
    return {
      name,
      filter,
      queue: isShared ? sharedQueueOf(name) : this.context.session.queue,
      qos: isShared ? (Math.min(qos, 1) as QoS) : qos,
      noLocal: nl ?? false,
      retainAsPublished: rap ?? false,
      identifier,
    };
  }

  private async add(subscription: Subscription): Promise<void> {
    const { session, client, connection, vhost } = this.context;
    const previous = session.subscriptions.find(subscription.name);
    connection.requireOpen();
    if (!previous && session.subscriptions.size >= MAX_SUBSCRIPTIONS)
      throw new MqttError(REASON.quotaExceeded, `a session may have ${MAX_SUBSCRIPTIONS} subscriptions`);
    client.requireTopic('read', TOPIC_EXCHANGE, bindingKeyOf(subscription.filter));
    for (const permission of ['configure', 'write', 'read'] as const)
      client.require(permission, 'queue', subscription.queue);
    this.publishes.saveInFlight();
    try {
      await stored(session.subscribe(subscription));
      if (isShared(subscription)) {
        await vhost.queues.joinShared(subscription.queue);
        await stored(vhost.broker.synced());
      }
      await this.open(subscription);
    } catch (error) {
      connection.requireOpen();
      if (previous) void session.subscribe(previous);
      else this.forget(subscription);
      throw error;
    }
  }

  private async open(subscription: Subscription): Promise<void> {
    const { client, connection } = this.context;
    await this.consume(subscription.queue, isShared(subscription));
    connection.requireOpen();
    await client.bind(subscription.queue, TOPIC_EXCHANGE, bindingKeyOf(subscription.filter));
  }

  private async consume(queue: string, shared: boolean): Promise<void> {
    const { client, connection, session } = this.context;
    if (this.consumerTags.has(queue)) return;
    connection.requireOpen();
    await client.declareQueue(queue, shared || session.isStored ? DURABLE_QUEUE : TRANSIENT_QUEUE);
    const tag = await client.consume(queue, (delivery) => this.publishes.add(queue, shared, delivery), {
      prefetch: this.publishes.window,
      exclusive: !shared,
      onCancel: () =>
        connection.failed(
          new MqttError(REASON.administrativeAction, `the queue ${quote(queue)} was deleted`),
        ),
    });
    this.consumerTags.set(queue, tag);
  }

  private async remove(subscription: Subscription): Promise<void> {
    const { client, session, connection, vhost } = this.context;
    const key = bindingKeyOf(subscription.filter);
    connection.requireOpen();
    if (!isShared(subscription) && session.subscriptions.isOnlyUserOfBinding(subscription))
      await client.unbind(subscription.queue, TOPIC_EXCHANGE, key);
    connection.requireOpen();
    this.publishes.saveInFlight();
    this.forget(subscription);
    if (session.isStored) await stored(vhost.broker.synced());
  }

  private forget(subscription: Subscription): void {
    const { client, session } = this.context;
    const tag = this.consumerTags.get(subscription.queue);
    if (tag !== undefined && isShared(subscription)) {
      client.cancel(tag);
      this.consumerTags.delete(subscription.queue);
    }
    void session.unsubscribe(subscription);
  }
}

export async function stored(acceptance: Acceptance): Promise<void> {
  if (!(await acceptance)) throw notStored();
}
