import { checkDuration, checkText, invalid, MAX_DELAY_MS, MAX_NAME_BYTES } from '../checks.js';
import type { Operations } from '../connection/operations.js';
import type { Topology } from '../connection/topology.js';
import type { Terms } from '../contracts/contract.js';
import { readResult } from '../contracts/reply.js';
import { MqJobError, MqOperationError } from '../errors.js';
import { quote } from '../text.js';
import type { OptionTable, UnknownOptions } from '../unknown-options.js';
import type { MqChildOutcome, MqJobStatus } from './job-types.js';

const DEFAULT_RESULT_TIMEOUT_MS = 3_600_000;
/** The broker forgets a wait after this long, so that one whose caller has gone does not stay for ever. */
const RENEW_WAIT_MS = 30_000;
const ANSWER_GRACE_MS = 1_000;
const RESULT_OPTIONS: OptionTable = { names: { timeoutMs: true } };

interface JobRuntime {
  readonly operations: Operations;
  readonly topology: Pick<Topology, 'listsQueue'>;
  readonly unknownOptions: UnknownOptions;
}

export function checkJobId(id: string | number, maxBytes: number = MAX_NAME_BYTES): string {
  return checkText('jobId', Number.isFinite(id) ? String(id) : id, 1, maxBytes);
}

/** Names a job, and holds none of its state. After its id is enqueued again, it names the new run. */
export class MqJob<Result = unknown> {
  readonly #runtime: JobRuntime;
  readonly #terms: Terms | undefined;

  /** @internal */
  constructor(
    runtime: JobRuntime,
    /** The queue's name in the broker. */
    readonly queue: string,
    readonly id: string,
    terms?: Terms,
  ) {
    this.#runtime = runtime;
    this.#terms = terms;
  }

  /** Resolves with `undefined` if there is no such job, or its record has expired. */
  async status(): Promise<MqJobStatus<Result> | undefined> {
    const status = await this.#ask('job.status');
    if (status?.state !== 'completed' || !this.#terms?.reply) return status ?? undefined;
    return { ...status, result: await this.#resultOf(status) };
  }

  /** Resolves with what the handler returned, or rejects with `MqJobError`. It waits an hour by default, also through outages. */
  async result(options: { timeoutMs?: number } = {}): Promise<Result> {
    if (typeof options !== 'object' || options === null)
      throw invalid('the options of job.result', 'an object, such as { timeoutMs }', options);
    this.#runtime.unknownOptions.check('job.result', options, RESULT_OPTIONS);
    const timeoutMs = checkDuration(
      'timeoutMs',
      options.timeoutMs ?? DEFAULT_RESULT_TIMEOUT_MS,
      0,
      MAX_DELAY_MS,
    );
    const untilMs = performance.now() + timeoutMs;
    let latest = 'the broker did not answer';
    do {
      const waitMs = Math.ceil(Math.min(Math.max(untilMs - performance.now(), 0), RENEW_WAIT_MS));
      const status = await this.#awaitEnd(waitMs);
      if (status === null) throw this.#error('unknown', 'does not exist, or its record has expired');
      if (status?.state === 'completed') return this.#resultOf(status);
      if (status?.state === 'failed') throw this.#error('failed', `failed: ${status.error}`);
      if (status?.state === 'cancelled')
        throw this.#error('cancelled', `was cancelled${status.error ? `: ${status.error}` : ''}`);
      latest = status ? `it is ${status.state}` : 'the broker did not answer';
    } while (performance.now() < untilMs);
    throw this.#error('timeout', `has not ended within ${timeoutMs} ms; ${latest}`);
  }

  /** Removes a waiting job, or aborts a running one's signal. Resolves with whether the job is now cancelled. */
  async cancel(): Promise<boolean> {
    return (await this.#ask('job.cancel'))?.state === 'cancelled';
  }

  /** For the `after` job of `enqueueAll`: the children that have ended, in their order, read a page at a time. */
  async *children<ChildResult = unknown>(): AsyncGenerator<MqChildOutcome<ChildResult>, void> {
    type Page = { children: MqChildOutcome<ChildResult>[]; next: number | null } | null;
    for (let from: number | null = 0; from !== null;) {
      const page: Page = await this.#call<Page>('children', 'job.children', { from });
      if (!page) throw this.#error('unknown', 'is no `after` job, or its record has expired');
      yield* page.children;
      from = page.next;
    }
  }

  #resultOf({ result }: MqJobStatus): Promise<Result> {
    const refusalOf = (reason: string): Error => this.#error('unreadable', `has a result that ${reason}`);
    return readResult(this.#terms, result, refusalOf) as Promise<Result>;
  }

  /** A queue that the module lists is declared with its first message, so until then it is missing by no mistake. */
  async #ask(operation: 'job.status' | 'job.cancel'): Promise<MqJobStatus<Result> | null> {
    try {
      return await this.#call(operation, operation);
    } catch (error) {
      const isMissing = error instanceof MqOperationError && error.code === 'NOT_FOUND';
      if (isMissing && this.#runtime.topology.listsQueue(this.queue)) return null;
      throw error;
    }
  }

  /** Resolves with `undefined` if the broker cannot be reached. */
  async #awaitEnd(waitMs: number): Promise<MqJobStatus<Result> | null | undefined> {
    try {
      return await this.#call('job.result', 'job.wait', { timeoutMs: waitMs }, waitMs + ANSWER_GRACE_MS);
    } catch (error) {
      const code = error instanceof MqOperationError && error.code;
      if (code === 'TIMEOUT') return undefined;
      throw code === 'NOT_FOUND' ? this.#error('unknown', 'is gone, since there is no such queue') : error;
    }
  }

  #call<Answer>(
    feature: string,
    operation: string,
    request: object = {},
    timeoutMs?: number,
  ): Promise<Answer> {
    return this.#runtime.operations.call({
      feature,
      queue: this.queue,
      operation,
      request: { id: this.id, ...request },
      timeoutMs,
    });
  }

  #error(reason: MqJobError['reason'], fate: string): MqJobError {
    return new MqJobError(`The job ${quote(this.id)} of ${quote(this.queue)} ${fate}`, reason);
  }
}
