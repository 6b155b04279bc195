import { both } from '../flow/acceptance.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import { PLUGIN_DELAY } from '../exchanges/delayed-exchange.js';
import type { Exchange } from '../exchanges/exchange.js';
import { copyKeysOf } from '../exchanges/routing.js';
import { amount, CheckedHeader, checkField, type FieldCheck, identifier } from '../message/field-checks.js';
import { TEN_YEARS_MS } from '../limits.js';
import type { Address, Message } from '../message/message.js';
import { type Move, unwrapMove } from '../message/moved-message.js';
import { withClientHistory } from '../queues/features/dead-letters/death-history.js';
import type { JobRequest } from '../queues/features/jobs/job-request.js';
import type { Acceptance, Directives, PublishHolder, Target } from '../queues/queue-handle.js';
import { describeResource, quote } from '../quote.js';
import type { Actor } from '../topology/actor.js';
import type { PublishOrigin } from '../tracer.js';
import { readJobRequest } from './job-headers.js';
import type { PublishReceipt } from './publish-receipt.js';

const NO_DIRECTIVES: Directives = {};
const RESTORE: Directives = { needsRoom: true };
const LABEL = identifier(1024);
const COPY_KEYS: FieldCheck<unknown> = {
  expected: 'an array of routing keys',
  parse: (value) => (Array.isArray(value) ? value : undefined),
};
const DELIVER_AFTER = new CheckedHeader('x-deliver-after', amount(0, TEN_YEARS_MS));
const DEDUP_ID = new CheckedHeader('x-dedup-id', LABEL);
const ORDER_KEY = new CheckedHeader('x-order-key', LABEL);
const FAIR_KEY = new CheckedHeader('x-fair-key', LABEL);
const TAG = new CheckedHeader('x-tag', LABEL);
const KEY = new CheckedHeader('x-key', LABEL);
const CC = new CheckedHeader('CC', COPY_KEYS);
const BCC = new CheckedHeader('BCC', COPY_KEYS);

/** A client's publish that has passed every check, and is yet to be routed. */
export class Publication {
  readonly exchange: Exchange;
  readonly routingKey: string;
  /** How many queues the last `send` reached. */
  targetCount = 0;
  private copyKeys: string[] | undefined = undefined;
  private directives: Directives = NO_DIRECTIVES;

  /** Throws `BrokerError` to refuse it, or `CodecError` if its properties are malformed. */
  constructor(
    private readonly actor: Actor,
    public message: Message,
    address: Address,
    private readonly receipt?: PublishReceipt,
  ) {
    const { vhost, user } = actor;
    const { hooks, limits } = vhost.context;
    actor.grant.require('write', 'exchange', address.exchange);
    this.exchange = vhost.exchange(address.exchange);
    this.routingKey = address.routingKey;
    if (this.exchange.definition.internal || !this.exchange.router) this.refuseExchange();
    this.requireTopic(this.routingKey);
    const move = unwrapMove(message);
    if (move) this.takeMove(move);
    for (const intercept of hooks.onPublish)
      this.message = intercept(this.message, { vhost: vhost.name, user: user.name });
    checkMessageSize(this.message.bodySize, limits.maxMessageBytes);
    const { userId, expiration, brokerHeaderBits } = this.message.summary;
    if (userId !== undefined && userId !== user.name && !user.tags.includes('impersonator')) {
      throw preconditionFailed(
        `user_id property set to ${quote(userId)} but authenticated user was ${quote(user.name)}`,
      );
    }
    if (expiration !== undefined && !(/^\+?\d+$/.test(expiration) && Number(expiration) <= TEN_YEARS_MS)) {
      throw preconditionFailed(
        `invalid expiration ${quote(expiration)}: expected 0 to ${TEN_YEARS_MS} milliseconds`,
      );
    }
    if (brokerHeaderBits !== 0) this.readHeaders(this.message, move !== undefined);
  }

  /** How many queues it would reach now. */
  countTargets(): number {
    return this.actor.vhost.routing.route(this.exchange, this.routingKey, this.message, this.copyKeys).length;
  }

  /** Says whether the two differ in nothing but their messages, so that this one can `send` the other's. */
  goesLike(other: Publication): boolean {
    const [own, others] = [this.directives, other.directives];
    return (
      this.exchange === other.exchange &&
      this.routingKey === other.routingKey &&
      !this.copyKeys &&
      !other.copyKeys &&
      !own.job &&
      !others.job &&
      own.delayMs === others.delayMs &&
      own.deliverAtMs === others.deliverAtMs &&
      own.dedupId === others.dedupId &&
      own.needsRoom === others.needsRoom
    );
  }

  /** Routes and enqueues it. `undefined` means that it reached no queue. */
  send(origin: PublishOrigin, message: Message, heldBy?: PublishHolder): Acceptance | undefined {
    const { vhost } = this.actor;
    const directives = heldBy ? { ...this.directives, heldBy } : this.directives;
    const targets = vhost.routing.route(this.exchange, this.routingKey, message, this.copyKeys);
    this.targetCount = targets.length;
    vhost.tracer?.published(
      message,
      origin,
      targets.map(({ name }) => name),
    );
    if (targets.length === 1 && !this.receipt) return targets[0]!.enqueue(message, directives);
    return targets.length === 0 ? undefined : this.fanOut(targets, message, directives);
  }

  private fanOut(targets: readonly Target[], message: Message, directives: Directives): Acceptance {
    const { store } = this.actor.vhost.context;
    let acceptance: Acceptance = true;
    store.begin();
    try {
      for (const target of targets)
        acceptance = both(
          acceptance,
          this.receipt?.enqueue(target, message, directives) ?? target.enqueue(message, directives),
        );
    } finally {
      store.commit();
    }
    return acceptance;
  }

  private takeMove({ message, restores }: Move): void {
    // Consumers may trust a message's exchange, since writing to it takes a permission.
    if (restores && !this.actor.user.tags.includes('impersonator'))
      throw new BrokerError('ACCESS_REFUSED', "restoring a message's address needs the tag impersonator");
    this.message = message;
    if (restores) this.directives = RESTORE;
  }

  /**
   * Looking up each header in the message's bytes is faster than decoding all headers. A moved message was
   * delayed, deduplicated and made a job where it was first published.
   */
  private readHeaders(message: Message, isMoved: boolean): void {
    if (!isMoved) this.readDirectives(message);
    // These are read here only to refuse a bad value.
    if (this.exchange.delays) PLUGIN_DELAY.read(message);
    ORDER_KEY.read(message);
    FAIR_KEY.read(message);
    // Nothing depends on these being valid, and a refusal would hold up a whole backlog from another broker.
    if (!isMoved) {
      TAG.read(message);
      KEY.read(message);
    }
    const [cc, bcc] = [CC.read(message), BCC.read(message)];
    // The queues that a moved message's keys name have had their copies.
    if ((cc || bcc) && !(isMoved && this.exchange.name === '')) this.copyKeys = copyKeysOf(message.headers());
    for (const key of this.copyKeys ?? []) this.requireTopic(key);
    if (message.brokerHeader('x-death') !== undefined) this.message = withClientHistory(message);
    const job = !isMoved && readJobRequest(message, this.actor.vhost);
    if (job) this.makeJob(job);
  }

  private readDirectives(message: Message): void {
    const { clock } = this.actor.vhost.context;
    const delayMs = DELIVER_AFTER.read(message);
    const dueAt = message.brokerHeader('x-deliver-at');
    const deliverAtMs =
      dueAt === undefined
        ? undefined
        : checkField(
            dueAt instanceof Date ? dueAt.getTime() : dueAt,
            amount(0, clock.wallMs() + TEN_YEARS_MS),
            "header 'x-deliver-at'",
          );
    if (delayMs !== undefined && deliverAtMs !== undefined) {
      throw preconditionFailed(
        "a message may have the header 'x-deliver-after' or 'x-deliver-at', but not both",
      );
    }
    this.directives = { delayMs, deliverAtMs, dedupId: DEDUP_ID.read(message) };
  }

  private makeJob(job: JobRequest): void {
    const { delayMs, deliverAtMs, dedupId } = this.directives;
    // A queue that dropped either as a repeat would leave the parent waiting for ever.
    if ((job.parent || job.children) && dedupId !== undefined)
      throw preconditionFailed("a job that has a parent or children cannot have the header 'x-dedup-id'");
    if (job.children && (delayMs ?? deliverAtMs) !== undefined)
      throw preconditionFailed('a job that waits for children cannot have a delay of its own');
    // A parent waits as a delayed message, which the end of its last child releases.
    this.directives = { delayMs: job.children?.length ? TEN_YEARS_MS : delayMs, deliverAtMs, dedupId, job };
    // The record is stored, so the message has to be too.
    if (!this.message.summary.persistent) this.message = this.message.edited({ deliveryMode: 2 });
  }

  private requireTopic(routingKey: string): void {
    const { actor, exchange } = this;
    if (exchange.hasTopics) actor.grant.requireTopic('write', exchange.name, routingKey, actor.clientId);
  }

  private refuseExchange(): never {
    const { name, vhost, internal, type } = this.exchange.definition;
    const exchange = describeResource('exchange', name, vhost);
    if (internal) throw new BrokerError('ACCESS_REFUSED', `cannot publish to internal ${exchange}`);
    throw preconditionFailed(`${exchange} has the type ${quote(type)}, whose plugin is not loaded`);
  }
}

export function checkMessageSize(bodySize: number, maxBytes: number): void {
  if (bodySize > maxBytes)
    throw preconditionFailed(`message size ${bodySize} is larger than configured max size ${maxBytes}`);
}
