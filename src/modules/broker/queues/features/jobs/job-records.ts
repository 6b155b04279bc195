import { viewOf } from '../../../../../codec/copy-bytes.js';
import { Message } from '../../../message/message.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { DIGEST_WORDS, digestId } from './id-digest.js';
import { type EndState, type JobState, MAX_JOB_ID_BYTES } from './job-operations.js';

// A job has a start record, which never changes, and from its first change on one state record, which each
// change replaces. So it can be ended by its message's number alone. docs/storage-format.md has the layouts.

/** A state's position here is its stored code. Whether a job is `active` is known only while its consumer lives. */
export const STORED_STATES = ['ready', 'delayed', 'retrying', 'completed', 'failed', 'cancelled'] as const;
export type StoredState = Exclude<JobState, 'active'>;

/** A record is stored as a message's body, after these bytes for no address and no properties. */
const HEAD = 4;
const START = { state: 0, parentTag: 1, id: 5 };
const STATE = { state: 0, run: 1, messageId: 9, startedAtMs: 17, details: 25 };
/** Records that fit are encoded here, since the store copies what it needs at once. */
const scratch = allocate(1024);
/** A publish asks for the same id three times in a row, so the latest one is kept, in place in a start record. */
const latest = {
  id: '',
  size: 0,
  digest: new Int32Array(DIGEST_WORDS),
  start: allocate(HEAD + START.id + MAX_JOB_ID_BYTES),
};

export interface JobStart {
  readonly id: string;
  readonly state: StoredState;
  readonly parentTag: number;
}

export interface JobChange {
  readonly state: StoredState;
  readonly run: number;
  /** It is 0 once the job has ended. */
  readonly messageId: number;
  readonly attempt: number;
  readonly startedAtMs: number;
}

export interface JobDetails {
  readonly progress?: unknown;
  readonly result?: unknown;
  readonly error?: string;
}

export function isEnd(state: JobState): state is EndState {
  return state === 'completed' || state === 'failed' || state === 'cancelled';
}

/** The digest is valid until that of another id is asked for. */
export function digestOf(id: string): Int32Array {
  return encode(id).digest;
}

/** `dueAtMs` is on the wall clock. The record is valid until the next is made, or another id is digested. */
export function startRecord(run: number, start: JobStart, atMs: number, dueAtMs: number): StoredMessage {
  const { start: target, size } = encode(start.id);
  target.view.setUint8(HEAD + START.state, STORED_STATES.indexOf(start.state));
  target.view.setInt32(HEAD + START.parentTag, start.parentTag, true);
  return recordIn(target, START.id + size, run, atMs, dueAtMs, 0);
}

/** It leaves the id as bytes, and writes their digest to `digest`. */
export function readStart(record: StoredMessage, digest?: Int32Array): Omit<JobStart, 'id'> {
  const { buffer, bodyStart, view = viewOf(buffer) } = inOnePiece(record);
  if (digest) digestId(view, bodyStart + START.id, bodyStart + record.message.bodySize, digest);
  return {
    state: STORED_STATES[buffer[bodyStart + START.state]!]!,
    parentTag: buffer.readInt32LE(bodyStart + START.parentTag),
  };
}

export function readId(start: StoredMessage): string {
  return bodyOf(start).toString('utf8', START.id);
}

/** `details` is the JSON of `JobDetails`, or empty. The record is valid until the next is made. */
export function stateRecord(
  id: number,
  change: JobChange,
  details: string,
  atMs: number,
  dueAtMs: number,
): StoredMessage {
  const size = STATE.details + (details === '' ? 0 : Buffer.byteLength(details));
  const target = HEAD + size <= scratch.bytes.length ? scratch : allocate(HEAD + size);
  const { bytes, view } = target;
  bytes[HEAD + STATE.state] = STORED_STATES.indexOf(change.state);
  view.setFloat64(HEAD + STATE.run, change.run, true);
  view.setFloat64(HEAD + STATE.messageId, change.messageId, true);
  view.setFloat64(HEAD + STATE.startedAtMs, change.startedAtMs, true);
  if (details !== '') bytes.write(details, HEAD + STATE.details);
  return recordIn(target, size, id, atMs, dueAtMs, change.attempt);
}

export function readChange(record: StoredMessage): JobChange {
  const { buffer, bodyStart } = inOnePiece(record);
  return {
    state: STORED_STATES[buffer[bodyStart + STATE.state]!]!,
    run: buffer.readDoubleLE(bodyStart + STATE.run),
    messageId: buffer.readDoubleLE(bodyStart + STATE.messageId),
    attempt: record.failedAttempts,
    startedAtMs: buffer.readDoubleLE(bodyStart + STATE.startedAtMs),
  };
}

export function hasDetails(stateRecordBytes: number): boolean {
  return stateRecordBytes > STATE.details;
}

export function readDetails(record: StoredMessage): JobDetails {
  return JSON.parse(bodyOf(record).toString('utf8', STATE.details) || '{}') as JobDetails;
}

/** `progress` and `result` are JSON already. */
export function detailsText(
  progress: string | undefined,
  result: string | undefined,
  error: string | undefined,
): string {
  let fields = progress === undefined ? '' : `,"progress":${progress}`;
  if (result !== undefined) fields += `,"result":${result}`;
  if (error !== undefined) fields += `,"error":${JSON.stringify(error)}`;
  return fields && `{${fields.slice(1)}}`;
}

/** Makes one of the rarer records, whose body is these pieces. */
export function recordOf(id: number, atMs: number, ...body: Uint8Array[]): StoredMessage {
  const bytes = Buffer.concat([Buffer.alloc(HEAD), ...body]);
  return recordIn({ bytes }, bytes.length - HEAD, id, atMs, 0, 0);
}

export function bodyOf({ message }: StoredMessage): Buffer {
  const pieces = message.bodyPieces();
  return pieces.length === 1 ? pieces[0]! : message.body();
}

function encode(id: string): typeof latest {
  if (id === latest.id) return latest;
  const at = HEAD + START.id;
  latest.id = id;
  latest.size = latest.start.bytes.write(id, at);
  digestId(latest.start.view, at, at + latest.size, latest.digest);
  return latest;
}

/** A queue reads millions of records when it opens, so it makes no view of each body. */
function inOnePiece({ message }: StoredMessage): Pick<Message, 'buffer' | 'bodyStart' | 'view'> {
  return message.bodyChunks ? { buffer: message.body(), bodyStart: 0, view: undefined } : message;
}

function allocate(size: number): { bytes: Buffer; view: DataView } {
  const bytes = Buffer.alloc(size);
  return { bytes, view: viewOf(bytes) };
}

function recordIn(
  { bytes, view }: { bytes: Buffer; view?: DataView },
  size: number,
  id: number,
  enqueuedAtMs: number,
  dueAtMs: number,
  failedAttempts: number,
): StoredMessage {
  const message = new Message(bytes, 0, 2, 2, HEAD, HEAD, size, undefined, view);
  return { id, message, enqueuedAtMs, dueAtMs, deliveryCount: 0, failedAttempts };
}
