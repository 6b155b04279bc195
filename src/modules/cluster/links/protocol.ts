import type { BrokerErrorCode } from '../../broker/broker-error.js';
import type {
  BrowseRequest,
  ConsumerOptions,
  Directives,
  MessageAction,
  MessageSelector,
  Settlement,
} from '../../broker/queues/queue-handle.js';
import type { StreamRead } from '../../broker/queues/stream/stream-read.js';
import { KIB } from '../../broker/limits.js';
import type { Message } from '../../broker/message/message.js';
import type { Intent, TransactionId } from '../transactions/commit-endpoint.js';

export interface VersionRange {
  readonly oldest: number;
  readonly newest: number;
}

/**
 * The versions of the protocol between nodes that this release speaks. Whatever a later version adds may be sent
 * only on a link whose `protocol` is at least that.
 */
export const PROTOCOLS: VersionRange = { oldest: 2, newest: 2 };

/** Returns the newest version that both sides speak. It throws if there is none, and names the other node. */
export function agreeOnProtocol(ours: VersionRange, theirs: VersionRange, node: string): number {
  const protocol = Math.min(ours.newest, theirs.newest);
  if (protocol >= Math.max(ours.oldest, theirs.oldest)) return protocol;
  throw new Error(
    `the node ${node} runs an incompatible version of NestMQ ` +
      `(protocols ${theirs.oldest} to ${theirs.newest}, against ${ours.oldest} to ${ours.newest})`,
  );
}

/** How much may be on its way to one consumer. */
export const WINDOW_BYTES = 512 * KIB;

/** What a message counts for in a window, with the objects around it. */
export function weightOf(message: Message): number {
  return message.size + 256;
}

/**
 * The first thing that the dialling node says once both sides have proved that they know the secret. The answer
 * is the version of the protocol for this link. Every version must understand these two.
 */
export interface Hello {
  readonly from: string;
  readonly epoch: number;
  readonly toEpoch: number;
  readonly protocols: VersionRange;
}

export type QueueCall =
  | [method: 'get' | 'status' | 'purge']
  | [method: 'browse', request: BrowseRequest]
  | [method: 'readStream', request: StreamRead]
  | [method: 'act', action: MessageAction, selector: MessageSelector, limit: number]
  | [method: 'operation', name: string, request: unknown]
  | [method: 'prepare', intent: Intent]
  | [method: 'finish', id: TransactionId]
  | [method: 'subscribe', consumer: number, options: ConsumerOptions];

export type NodeCommand = 'refresh' | 'drain' | 'revive' | 'rebalance';

/**
 * What the node that dialled sends. A `channel` is its use of one queue, which `visit` opens and `left` closes.
 * `at` is where a message is in the frame. These names go over the wire, so changing one changes the version.
 */
export type Request =
  | [type: 'hello', request: number, hello: Hello]
  | [type: 'command', request: number, command: NodeCommand]
  | [type: 'surrender', request: number, store: number, name: string, note: string]
  | [type: 'reply', request: number, vhost: string, address: string, at: number]
  | [type: 'question', request: number, topic: string, content: unknown]
  | [type: 'visit', request: number, channel: number, queue: string]
  | [type: 'enqueue', request: number, channel: number, at: number, directives: Directives | null]
  | [type: 'call', request: number, channel: number, call: QueueCall]
  | [type: 'credit', channel: number, consumer: number, taken: number, prefetch: number]
  | [type: 'unsubscribe', channel: number, consumer: number, taken: number]
  | [type: 'settle', channel: number, id: number, unlessAcked?: Settlement]
  | [type: 'touch' | 'left', channel: number];

export type Response =
  | [type: 'answer', request: number, value: unknown]
  /** A part of the answer to a question. An `answer` follows the last one. */
  | [type: 'item', request: number, item: unknown]
  | [type: 'error', request: number, code: BrokerErrorCode, message: string]
  | [type: 'accepted', firstRequest: number, lastRequest: number, accepted: boolean]
  | [type: 'deliver', channel: number, consumer: number, id: number, at: number, redelivered: boolean]
  /** The job of a delivery was cancelled. */
  | [type: 'withdraw', channel: number, consumer: number, id: number]
  /** The queue is closing on this node. The answer is `left`. */
  | [type: 'leave', channel: number];

/** A value with its message replaced by where that is in the frame. */
export type Packed<Value extends { message: Message }> = Omit<Value, 'message'> & { message: number };
