import 'reflect-metadata';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Controller, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import {
  MqClient,
  MqConsumer,
  type MqConsumerOptions,
  MqContext,
  MqModule,
  type MqModuleOptions,
  MqTransport,
} from '../../libs/mq-client/src/index.js';
import { encodeFieldTable, type FieldTable } from '../../src/codec/field-table.js';
import { TestBroker } from '../../src/testing/index.js';
import { onCleanup } from '../support/cleanup.js';

export async function testBroker(settings?: Parameters<typeof TestBroker.start>[0]) {
  const broker = await TestBroker.start(settings);
  onCleanup(() => broker.close());
  return broker;
}

export function recordingLogger() {
  const logs: string[] = [];
  const record = (level: string) => (line: unknown) => void logs.push(`${level}: ${String(line)}`);
  return { logs, logger: { log: () => undefined, warn: record('warn'), error: record('error') } };
}

/** A worker that has not begun to listen. */
export async function createApp(options: MqModuleOptions, metadata: ModuleMetadata = {}) {
  @Module({ ...metadata, imports: [MqModule.forRoot(options), ...(metadata.imports ?? [])] })
  class AppModule {}

  const { logs, logger } = recordingLogger();
  const app = await NestFactory.createMicroservice(AppModule, {
    inject: [MqTransport],
    useFactory: (strategy: MqTransport) => ({ strategy }),
    logger,
    abortOnError: false,
  } as object);
  onCleanup(() => app.close());
  return { app, logs, mq: app.get(MqClient) };
}

export async function startApp(options: MqModuleOptions, metadata: ModuleMetadata = {}) {
  const created = await createApp(options, metadata);
  await created.app.listen();
  return created;
}

/** A controller with one handler, `Jobs.run`. */
export function consumerOf(
  queue: string,
  options: MqConsumerOptions,
  handle: (payload: unknown, context: MqContext) => unknown = () => undefined,
) {
  @Controller()
  class Jobs {
    @MqConsumer(queue, options)
    run(@Payload() payload: unknown, @Ctx() context: MqContext) {
      return handle(payload, context);
    }
  }
  return Jobs;
}

/** Something that a handler waits at. It opens when the test ends, so that the app can close. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  onCleanup(open);
  return { open, opened };
}

/** A `connection.start` frame with more server properties. */
function announcing(frame: Buffer, properties: FieldTable) {
  const [frameSizeAt, tableSizeAt] = [3, 13];
  const fields = encodeFieldTable(properties).subarray(4);
  // They go last, because of two fields with one name, the later counts.
  const tableEnd = tableSizeAt + 4 + frame.readUInt32BE(tableSizeAt);
  const longer = Buffer.concat([frame.subarray(0, tableEnd), fields, frame.subarray(tableEnd)]);
  for (const at of [frameSizeAt, tableSizeAt])
    longer.writeUInt32BE(frame.readUInt32BE(at) + fields.length, at);
  return longer;
}

/** A TCP relay in front of a broker, whose failures a test can switch on. */
export async function relayTo(brokerUrl: string, serverProperties?: FieldTable) {
  const sockets = new Set<Socket>();
  const state = { refusing: false, muted: false };
  const server = createServer({ noDelay: true }, (client) => {
    if (state.refusing) return void client.destroy();
    const upstream = connect({ port: Number(new URL(brokerUrl).port), host: '127.0.0.1', noDelay: true });
    client.pipe(upstream);
    let extra = serverProperties;
    upstream.on('data', (bytes) => {
      if (!state.muted) client.write(extra ? announcing(bytes, extra) : bytes);
      extra = undefined;
    });
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on('error', () => undefined).on('close', () => (client.destroy(), upstream.destroy()));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onCleanup(() => (cut(), server.close()));
  const url = Object.assign(new URL(brokerUrl), { port: (server.address() as AddressInfo).port }).href;
  return {
    url,
    cut,
    down: () => ((state.refusing = true), cut()),
    up: () => Object.assign(state, { refusing: false, muted: false }),
    /** The broker still hears the client, whose answers are lost. */
    mute: () => (state.muted = true),
    /** The open connections carry nothing more in either direction, and neither end is told. */
    silence: () => sockets.forEach((socket) => socket.unpipe().pause()),
  };
}

export async function failureOf(work: Promise<unknown>) {
  const outcome = await work.then(
    (value) => ({ value }),
    (error: unknown) => ({ error }),
  );
  if ('value' in outcome) throw new Error(`it resolved with ${JSON.stringify(outcome.value)}`);
  return outcome.error as Error & Record<string, unknown>;
}
