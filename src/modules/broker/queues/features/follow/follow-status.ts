/**
 * - `messages_missed`: retention has passed the group's position, within the last day.
 * - `stream_replaced`: its stream was made again, within the last day.
 * - `position_lost`: it found no position on disk and has started anew, within the last day.
 * - `stream_unavailable`: its stream is missing, or cannot be read.
 * - `copies_blocked`: so many copies wait for their key or a retry that it takes no more.
 */
export type FollowProblem =
  'messages_missed' | 'stream_replaced' | 'position_lost' | 'stream_unavailable' | 'copies_blocked';

/** How a consumer group stands in its stream. */
export interface FollowStatus {
  readonly stream: string;
  /** The next offset that it will look at. It is absent until the stream has answered once. */
  readonly offset: number | undefined;
  /** How many messages the stream has from there on, whether or not the group selects them. */
  readonly lag: number;
  /** The age of the first of those, or 0. */
  readonly lagAgeMs: number;
  readonly missed: number;
  readonly problems: readonly FollowProblem[];
}

export interface SeekResult {
  /** Where the group now stands, which is within what the stream has. */
  readonly offset: number;
  /** How many waiting messages were removed. */
  readonly discarded: number;
}

/** What a seek would do now. */
export interface SeekPreview extends SeekResult {
  /** When the message at `offset` was stored. It is absent at the end of the stream. */
  readonly storedAtMs?: number;
  /** How many messages would come that otherwise would not, and how many would no longer come. */
  readonly replayed: number;
  readonly skipped: number;
  /** If the group has a selection, the two counts include messages that it would pass over. */
  readonly isExact: boolean;
}
