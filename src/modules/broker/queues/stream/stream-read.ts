import type { Message } from '../../message/message.js';

// What a reader asks of a stream, and what it gets. A request may cross to another node, so it is plain JSON.

/** Where reading starts. `atMs` is on the wall clock, and `last` is the newest message. */
export type StreamStart =
  | 'first'
  | 'last'
  | 'next'
  | { readonly offset: number }
  | { readonly atMs: number }
  | { readonly agoMs: number };

/** A topic pattern, and a condition that the messages which it matches have to meet too. */
export interface KeyPattern {
  readonly key: string;
  readonly filter?: string;
}

/** Selects the messages that pass every part that is given. */
export interface StreamSelection {
  /** The routing key, or a key in `CC`, has to match one of these. */
  readonly keys?: readonly KeyPattern[];
  /** An SQL condition on the headers. */
  readonly filter?: string;
  /** The header `x-stream-filter-value` has to be one of these. */
  readonly values?: readonly string[];
  /** A message without that header passes `values` too. */
  readonly matchUnfiltered?: boolean;
}

/** How a consumer reads a stream. */
export interface StreamSubscription {
  from: StreamStart;
  readonly select?: StreamSelection;
}

export interface StreamRead extends Readonly<StreamSubscription> {
  /** With 0, the read only finds `fromOffset`. */
  readonly maxMessages: number;
  /** A read gives one message even if that is larger. */
  readonly maxBytes: number;
  /** At the end of the stream, the read waits this long for a new message. */
  readonly waitMs?: number;
  /**
   * The read gives no message, but finds the first that is intact, even in a paused stream. That one's offset is
   * `resumeOffset`, and its time `headAtMs`.
   */
  readonly findsHead?: boolean;
}

export interface StreamMessage {
  readonly offset: number;
  /** This time is on the wall clock. */
  readonly storedAtMs: number;
  /** It has the header `x-stream-offset`, and bytes of its own. */
  readonly message: Message;
}

/** What a stream holds. It is empty if the two offsets are the same. */
export interface StreamBounds {
  readonly firstOffset: number;
  /** The offset after that of the newest message on disk. */
  readonly nextOffset: number;
}

export interface StreamPage extends StreamBounds {
  /** A stream that is deleted and declared again has another one. */
  readonly streamId: string;
  /** Where the page starts, which is always within the bounds. */
  readonly fromOffset: number;
  /** Where the next page starts. It is past the messages that were not selected, so an empty page may move on too. */
  readonly resumeOffset: number;
  /** When the first message that was looked at was stored, whether it was selected or not. */
  readonly headAtMs: number | undefined;
  readonly messages: readonly StreamMessage[];
}
