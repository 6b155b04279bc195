import { Inject, Injectable, Optional } from '@nestjs/common';
import { MqTransport } from './mq-transport.js';
import { BACKLOG, type BacklogPort, type MqOutboxBacklog } from './outbox/ports.js';
import type { Registration } from './registration.js';
import { messageOf } from './text.js';
import { within } from './within.js';

const FIRST_CONNECTION_MS = 1_000;
const BACKLOG_MS = 2_000;

type Health = ({ status: 'up' } | { status: 'down'; message: string }) & { outbox?: MqOutboxBacklog };

/** For `@nestjs/terminus`: `health.check([() => indicator.isHealthy('mq')])`. */
@Injectable()
export class MqHealthIndicator {
  /** @internal */
  constructor(
    @Inject(MqTransport) private readonly transport: MqTransport,
    @Optional() @Inject(BACKLOG) private readonly outbox?: BacklogPort,
  ) {}

  /**
   * Up when the app can publish, consumes every queue that it has not paused, and has no pile of abandoned calls.
   * It also reports the backlog of the outbox, if the app has one.
   */
  async isHealthy<const Key extends string = 'mq'>(key: Key = 'mq' as Key): Promise<Record<Key, Health>> {
    const { registrations, isConnected } = this.transport;
    const [{ problem, ...details }, ...problems] = await Promise.all([
      readBacklog(this.outbox),
      ...registrations.map((each) => describeProblem(each, isConnected)),
    ]);
    const message = [...problems, problem].filter(Boolean).join('; ');
    const health: Health = message ? { status: 'down', message, ...details } : { status: 'up', ...details };
    return { [key]: health } as Record<Key, Health>;
  }
}

/** A backlog is no reason to be down: all replicas share it, and restarting them would not shorten it. */
async function readBacklog(
  outbox: BacklogPort | undefined,
): Promise<{ outbox?: MqOutboxBacklog; problem?: string }> {
  if (!outbox) return {};
  const reading = outbox.backlog();
  if (!(await within(BACKLOG_MS, reading)))
    return { problem: `the outbox gave no answer within ${BACKLOG_MS} ms` };
  return reading.then(
    (backlog) => ({ outbox: backlog }),
    (error: unknown) => ({ problem: `the outbox cannot be read: ${messageOf(error)}` }),
  );
}

async function describeProblem(
  { runtime, consumers }: Registration,
  transportIsConnected: boolean,
): Promise<string> {
  const { publishing, settings } = runtime;
  await publishing.ready(FIRST_CONNECTION_MS).catch(() => undefined);
  const problem = publishing.problem ?? consumers.problems(transportIsConnected).join('; ');
  return problem && settings.connection !== undefined ? `${settings.connection}: ${problem}` : problem;
}
