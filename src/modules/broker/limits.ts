export const KIB = 1024;
export const MIB = 1024 * KIB;
export const TEN_YEARS_MS = 3653 * 24 * 60 * 60 * 1000;

export interface BrokerLimits {
  readonly maxMessageBytes: number;
  /** How long a delivery may stay unsettled before its channel is closed. */
  readonly consumerTimeoutMs: number;
  /** What one transaction may hold until its commit. */
  readonly maxTransactionBytes: number;
  /** How much work one commit may do; see `Transaction`. */
  readonly maxTransactionSteps: number;
  /** A consumer gets no more while it holds this much, whatever its prefetch. */
  readonly maxUnsettledBytes: number;
  /** The size of the `MemoryAccount`. */
  readonly messageMemoryBytes: number;
  /** Ids that one queue remembers for deduplication. */
  readonly maxDedupIds: number;
  /** The different values of `x-fair-key` among one queue's ready and unsettled messages. */
  readonly maxFairKeys: number;
}

export const DEFAULT_LIMITS: BrokerLimits = {
  maxMessageBytes: 16 * MIB,
  consumerTimeoutMs: 30 * 60 * 1000,
  maxTransactionBytes: 256 * MIB,
  maxTransactionSteps: 4_000_000,
  maxUnsettledBytes: 512 * MIB,
  messageMemoryBytes: 1024 * MIB,
  maxDedupIds: 2 ** 23,
  maxFairKeys: 1_000_000,
};
