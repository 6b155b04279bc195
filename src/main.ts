import { setFlagsFromString } from 'node:v8';
import { ConsoleLogger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Certificates } from './common/certificates.js';
import { MqBrokerModule } from './mq-broker.module.js';
import { loadPlugin } from './modules/plugins/load-plugin.js';
import type { Settings } from './settings.js';

const NEST_CHATTER = new Set([
  'NestFactory',
  'InstanceLoader',
  'RoutesResolver',
  'RouterExplorer',
  'NestApplication',
]);

/** The process is ours alone, so V8 can be tuned. */
const V8_FLAGS = [
  // Few messages survive a collection, so waking helper threads only lengthens its pause.
  '--no-parallel-scavenge',
  // Socket buffers that a busy helper has not freed yet count as live, and force full collections.
  '--no-concurrent-array-buffer-sweeping',
  '--heap-growing-percent=100',
  // A message passes through dozens of short functions, more than V8 would otherwise inline.
  '--max-inlined-bytecode-size-small=120',
  '--max-inlined-bytecode-size-cumulative=2500',
];

class BrokerLogger extends ConsoleLogger {
  override log(message: unknown, ...rest: unknown[]): void {
    if (!NEST_CHATTER.has(rest.at(-1) as string)) super.log(message, ...rest);
  }

  /** A failed start is reported in one line by whoever asked for it. */
  override error(message: unknown, ...rest: unknown[]): void {
    if (rest.at(-1) !== 'ExceptionHandler') super.error(message, ...rest);
  }
}

@Module({})
class StandaloneModule {}

/**
 * A terminal that closes sends SIGHUP too, and the reload's line in the log then fails. The process ends by that
 * signal, as any other would, since Node aborts in an ordinary exit when it cannot restore its terminal.
 */
function hangUp(): void {
  process.removeAllListeners('SIGHUP').kill(process.pid, 'SIGHUP');
}

/** Runs the broker as a Nest application of its own. Resolves with the exit code once it has stopped. */
export async function runStandalone(settings: Settings, started?: () => void): Promise<number> {
  for (const flag of V8_FLAGS) setFlagsFromString(flag);
  let stop!: (exitCode: number) => void;
  const stopped = new Promise<number>((resolve) => (stop = resolve));
  // Once, so that a second signal ends a shutdown that hangs.
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop(0));
  // A start reads the files anyway, so until it has ended the signal only must not kill the process.
  let certificates: Certificates | undefined = undefined;
  process.on('SIGHUP', () => certificates?.reload());
  for (const output of [process.stdout, process.stderr]) if (output.isTTY) output.on('error', hangUp);
  const json = settings.logFormat === 'json';
  const logger = new BrokerLogger({
    json,
    colors: !json && process.stdout.isTTY === true,
    logLevels: ['log', 'warn', 'error', 'fatal'],
  });
  const plugins = await Promise.all(settings.plugins.map(loadPlugin));
  const imports = [
    MqBrokerModule.forRoot({ ...settings, onFailure: () => stop(1), onStopRequest: () => stop(0) }),
    ...plugins,
  ];
  const app = await NestFactory.createApplicationContext(
    { module: StandaloneModule, imports },
    { logger, abortOnError: false },
  );
  certificates = app.get(Certificates);
  started?.();
  // With every port off, nothing else keeps the process alive.
  const keepAlive = setInterval(() => undefined, 2 ** 30);
  const exitCode = await stopped;
  await app.close();
  clearInterval(keepAlive);
  logger.log('Stopped', 'NestMQ');
  return exitCode;
}
