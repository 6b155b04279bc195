// Writes each TypeScript block of the given pages to a file, for the compiler: extract-docs.mjs OUT_DIR PAGE...
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

/** What a block that shows no imports may use. */
const IMPORTS = `
import { Controller, Get, type INestApplication, Injectable, Module, UseGuards, UsePipes, ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { type AsyncMicroserviceOptions, Ctx, EventPattern, MessagePattern, Payload, RpcException } from '@nestjs/microservices';
import { InjectMqClient, MqClient, MqConsumer, MqContext, MqDefer, MqHealthIndicator, MqModule, MqPublish, MqPublishError, MqReject, MqRemoteError, MqRetry, type MqSerializer, MqTransport } from 'nestmq/client';
import { MqManager, MqOutbox } from 'nestmq/typeorm';
import { DataSource, EntityManager } from 'typeorm';
import { readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { lastValueFrom } from 'rxjs';
`;

/** The reader's own code, which the pages take for granted. */
const READERS_APP = `
declare class AppModule {}
declare class Order { id: string; customerId: string; totalCents: number }
declare class Email { to: string }
declare class ConfigService { getOrThrow(name: string): string; get<Value>(name: string): Value | undefined }
declare class Database {
  insertOrder(order: Omit<Order, 'id'>): Promise<Order>;
}
declare const app: import('@nestjs/common').INestApplication;
declare const mq: import('nestmq/client').MqClient;
declare const outbox: import('nestmq/typeorm').MqOutbox;
declare const OrderPlaced: import('nestmq/client').MqContract<Order, Order>;
declare class Customer { id: string; points: number }
declare const order: Order;
declare const url: string;
declare const mailer: { send(email: Email, options?: { signal: AbortSignal }): Promise<void>; isThrottled(): boolean };
declare function index(order: Order): Promise<void>;
declare class ExportJob { id: string; pages: number }
declare const tenant: string;
declare const progress: { load(id: string): Promise<number>; save(id: string, page: number): Promise<void> };
declare function exportPage(job: ExportJob, page: number, options: { signal: AbortSignal }): Promise<void>;
declare function ship(order: Order): Promise<void>;
declare function test(name: string, body: () => Promise<void>): void;
declare function expect(value: unknown): { toHaveLength(length: number): void };
`;

const [outDir, ...pages] = process.argv.slice(2);
const write = (name, code) => {
  mkdirSync(dirname(join(outDir, name)), { recursive: true });
  writeFileSync(join(outDir, name), code);
};

write('readers-app.d.ts', READERS_APP);
for (const page of pages) {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
  for (const [index, code] of blocks.entries()) {
    const name = /^\/\/ (\S+\.ts)$/m.exec(code)?.[1] ?? `block-${index + 1}.ts`;
    const source = /^import /m.test(code) ? code : IMPORTS + code;
    write(join(basename(page, '.md'), name), source.replace("'nestmq-client'", "'nestmq/client'"));
  }
  console.log(`${page}: ${blocks.length} blocks`);
}
