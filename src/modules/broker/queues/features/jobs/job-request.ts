/** What a client's publish asks for with the header `x-nestmq-job-id`, and those that go with it. */
export interface JobRequest {
  readonly id: string;
  /** A job of this id that has ended is not run again, for as long as its record stays. */
  readonly once?: boolean;
  /** It waits for so many jobs of each of these queues. */
  readonly children?: readonly ChildQueue[];
  /** Its end is reported to the job that the token names. */
  readonly parent?: { readonly token: string; readonly position: number };
}

export interface ChildQueue {
  readonly name: string;
  readonly id: string;
  readonly count: number;
}

/** Names one run of a job that waits for children. `run` is the number of its first message. */
export interface ParentAddress {
  readonly queueId: string;
  readonly run: number;
  readonly queue: string;
}

export const JOB_ID_HEADER = 'x-nestmq-job-id';

export function tokenOf({ queueId, run, queue }: ParentAddress): string {
  return `${queueId}:${run}:${queue}`;
}

export function parseToken(token: string): ParentAddress | undefined {
  const [, queueId, run, queue] = /^([^:]{1,64}):(\d{1,16}):(.{1,255})$/s.exec(token) ?? [];
  return queue === undefined ? undefined : { queueId: queueId!, run: Number(run), queue };
}
