import { type Connection, refusalCode } from '../connection/connection.js';
import type { MqRuntime } from '../mq-runtime.js';
import { messageOf, quote } from '../text.js';

const MISMATCH_HINT = `. Describe it in MqModule's "streams" as it exists. A policy can change its retention.`;

/** Declares the module's streams at boot, and again on every later connection. */
export async function declareStreams(runtime: MqRuntime): Promise<void> {
  const { settings, publishing, log } = runtime;
  if (settings.streams.size === 0) return;
  const declareOrLog = (connection: Connection): void => {
    declareAll(runtime, connection).catch((error: unknown) => connection.open && log.error(messageOf(error)));
  };
  if (settings.waitForBroker) await declareAtBoot(runtime);
  else if (publishing.connection) declareOrLog(publishing.connection);
  publishing.on('connect', declareOrLog).start();
}

async function declareAtBoot(runtime: MqRuntime): Promise<void> {
  const deadlineMs = performance.now() + runtime.settings.connectTimeoutMs;
  for (;;) {
    let connection: Connection | undefined;
    try {
      connection = await runtime.publishing.ready(Math.max(Math.ceil(deadlineMs - performance.now()), 0));
      return await declareAll(runtime, connection);
    } catch (error) {
      if (connection && !connection.open && performance.now() < deadlineMs) continue;
      // Open connections would keep a process alive whose boot has failed.
      await runtime.close();
      throw error;
    }
  }
}

async function declareAll({ settings, topology }: MqRuntime, connection: Connection): Promise<void> {
  for (const name of settings.streams.keys()) {
    await connection
      .declare((channel) => topology.declareStream(channel, name))
      .catch((cause: unknown) => {
        const hint = refusalCode(cause) === 406 ? MISMATCH_HINT : '';
        throw new Error(`Cannot declare the stream ${quote(name)}: ${messageOf(cause)}${hint}`, { cause });
      });
  }
}
