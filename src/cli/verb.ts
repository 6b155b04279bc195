import { setTimeout as pause } from 'node:timers/promises';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { errorMessage } from '../common/error-message.js';
import { Api, at, type BrokerFlags } from './api.js';
import { EXIT, Failure } from './failure.js';
import { Output, type OutputFlags } from './output.js';

const DEFAULT_TIMEOUT_SECONDS = 60;
const DEFAULT_WAIT_SECONDS = 300;
const RETRY_MS = 100;

export interface Invocation<Flags = object> {
  readonly api: Api;
  readonly out: Output;
  readonly vhost: string;
  readonly flags: Flags & { readonly vhost?: string };
}

export interface Verb<Flags> {
  /** Such as `purge_queue <queue>`. */
  readonly usage: string;
  readonly summary: string;
  /** What follows the verb's name. */
  readonly examples: readonly string[];
  readonly options?: readonly Option[];
  /** Its work grows with the data, so only `--timeout` limits the wait for it. */
  readonly lengthy?: boolean;
  /** Whichever node takes it passes it on, so `--node` needs no second login. */
  readonly reachesAnyNode?: boolean;
  /** It is tried again while the broker is unavailable, and `--timeout` limits all attempts together. */
  readonly awaitsBroker?: boolean;
  readonly run: (invocation: Invocation<Flags>, ...given: never[]) => Promise<unknown>;
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function jsonObject(text: string, what: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value !== 'object' || value === null || Array.isArray(value))
      throw new Error('it is another kind of value');
    return value as Record<string, unknown>;
  } catch (error) {
    throw new Failure(EXIT.usage, `${what} must be a JSON object: ${errorMessage(error)}`);
  }
}

/** These belong to the program, since `rabbitmqctl` also takes them before the verb. */
export function addSharedOptions(program: Command): void {
  program
    .option('-p, --vhost <name>', 'the virtual host (/)')
    .addOption(
      new Option('--formatter <name>', 'the form of the output').choices(['table', 'json']).default('table'),
    )
    .option('-n, --node <name>', 'the node of a cluster to ask; the one that is reached says where it is')
    .option('-q, --quiet', 'print only results')
    .option('-s, --silent', 'print only results, without table headers')
    .option('--no-table-headers', 'leave out table headers')
    .option(
      '-t, --timeout <seconds>',
      `how long to wait for an answer (${DEFAULT_TIMEOUT_SECONDS})`,
      wholeNumber,
    );
}

/** Adds a verb that calls the HTTP API. */
export function addVerb<Flags = object>(program: Command, verb: Verb<Flags>): void {
  const command = program
    .command(verb.usage)
    .description(verb.summary)
    .configureHelp({ showGlobalOptions: true });
  for (const option of verb.options ?? []) command.addOption(option);
  command
    .optionsGroup('Finding the broker:')
    .option('--data-dir <path>', 'the data directory of a broker on this machine; it needs no login (./data)')
    .option('--host <address>', 'its address (127.0.0.1)')
    .option('--management-port <port>', 'its management port (15672)')
    .option('--url <url>', 'its management URL, or NESTMQ_URL')
    .option('--user <name>', 'the user, or NESTMQ_USER; the password is in NESTMQ_PASSWORD')
    .addHelpText(
      'after',
      `\nExamples:\n${verb.examples.map((rest) => `  nestmq ${command.name()} ${rest}`.trimEnd()).join('\n')}`,
    )
    .action(async () => {
      // An argument may be a password, which this takes out of the list of processes.
      process.title = `nestmq ${command.name()}`;
      const flags = command.optsWithGlobals<
        Flags & Partial<BrokerFlags> & OutputFlags & { vhost?: string; node?: string }
      >();
      // Each attempt finds the broker afresh, since one that starts writes its port and token anew.
      const attempt = async (timeout: number): Promise<void> => {
        const reach = { ...flags, timeout };
        const api =
          flags.node === undefined || verb.reachesAnyNode
            ? new Api(reach)
            : await apiOfNode(reach, flags.node);
        await verb.run(
          { api, out: new Output(flags), vhost: flags.vhost ?? '/', flags },
          ...(command.processedArgs as never[]),
        );
      };
      if (verb.awaitsBroker) await untilAvailable(attempt, flags.timeout ?? DEFAULT_WAIT_SECONDS);
      else await attempt(flags.timeout ?? (verb.lengthy ? 0 : DEFAULT_TIMEOUT_SECONDS));
    });
}

/** A wait of 0 seconds has no end. */
async function untilAvailable(attempt: (timeout: number) => Promise<void>, seconds: number): Promise<void> {
  const endMs = performance.now() + 1000 * (seconds || Infinity);
  for (; ; await pause(RETRY_MS)) {
    const secondsLeft = Math.max(1, Math.ceil((endMs - performance.now()) / 1000));
    try {
      return await attempt(Math.min(secondsLeft, DEFAULT_TIMEOUT_SECONDS));
    } catch (error) {
      if (!(error instanceof Failure && error.exitCode === EXIT.unavailable)) throw error;
      if (performance.now() >= endMs)
        throw new Failure(EXIT.unavailable, `gave up after ${seconds} s: ${error.message}`);
    }
  }
}

async function apiOfNode(flags: BrokerFlags, name: string): Promise<Api> {
  const api = new Api(flags);
  const node = await api.get<{ os_pid?: string; management_url?: string | null }>(at`nodes/${name}`);
  // A node reports a process only for itself.
  if (node.os_pid !== undefined) return api;
  if (!node.management_url) throw new Failure(EXIT.unavailable, `the node ${name} has no management port`);
  return new Api({ ...flags, url: node.management_url });
}
