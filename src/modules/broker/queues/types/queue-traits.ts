/** Two priorities that share a queue's deliveries, so that the lower one is never starved. */
export interface FairPriorities {
  /** A message with at least this priority is high, and any other is normal. */
  readonly highFrom: number;
  /** So many high messages are delivered for each normal one. */
  readonly highInARow: number;
}

/** How the queues of one type differ from others. Code asks for a trait, and never compares the name. */
export interface QueueTraits {
  /** The value of `x-queue-type`. */
  readonly name: string;
  /** The `apply-to` of a policy that is meant for this type alone. */
  readonly policyTarget: `${string}_queues` | 'streams';
  /** A declaration with one of these arguments is refused. They are named without their `x-`. */
  readonly refusedArguments: readonly string[];
  /** As in RabbitMQ, a policy that has one of these keys does not apply, and neither do its other keys. */
  readonly foreignPolicyKeys: readonly string[];
  /** If this is given, every other setting counts as a refused argument and as a foreign policy key. */
  readonly onlySettings?: readonly string[];

  /** Messages stay when they are acked, and each consumer reads all of them from an offset of its own. */
  readonly isLog: boolean;
  /** The queue must be durable, and neither exclusive nor auto-delete. It stores transient messages too. */
  readonly alwaysDurable: boolean;
  /** Without this, the queue has the strict priorities that `x-max-priority` asks for. */
  readonly fairPriorities: FairPriorities | undefined;

  /** If this is false, a consumer's `exclusive` flag is ignored. */
  readonly allowsExclusiveConsumers: boolean;
  /** If this is false, a channel whose consumers share one prefetch (global QoS) cannot consume. */
  readonly allowsSharedPrefetch: boolean;
  /** If this is false, a queue with a single active consumer refuses `basic.get`. */
  readonly allowsGetWithSingleActiveConsumer: boolean;
  /** The single active consumer is the one with the highest priority, instead of the earliest. */
  readonly activatesByPriority: boolean;

  /** The queue stores how often each message came back, shows it in `x-delivery-count`, and limits it. */
  readonly countsDeliveries: boolean;
  /** The queue can keep a dead letter until another queue has taken it (`x-dead-letter-strategy`). */
  readonly allowsAtLeastOnceDeadLettering: boolean;
  /** If this is false, the overflow `reject-publish-dlx` acts as `reject-publish`. */
  readonly deadLettersRefusedPublishes: boolean;
  /** When requeued messages take the queue over its length limit, consumers are served before any is dropped. */
  readonly deliversBeforeDropping: boolean;
  /** A policy's `overflow` wins over the queue's own argument. */
  readonly prefersPolicyOverflow: boolean;
}

/** These belong to streams, and every other type refuses them. */
export const STREAM_ARGUMENTS = ['max-age', 'stream-max-segment-size-bytes', 'stream-filter-size-bytes'];
export const STREAM_POLICY_KEYS = [...STREAM_ARGUMENTS, 'initial-cluster-size'];
