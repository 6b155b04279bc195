// An app with every kind of address, schema and handler that its AsyncAPI document has to describe.
import 'reflect-metadata';
import { Controller, Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { scope } from 'arktype';
import { Type } from 'class-transformer';
import { IsEmail, IsIn, IsInt, IsOptional, IsString, Min, ValidateNested } from 'class-validator';
import { defineMessage, MqAsyncApi, MqConsumer, MqModule, MqPublish } from 'nestmq/client';
import * as v from 'valibot';
import { z } from 'zod';
import * as mini from 'zod/mini';

const Money = z.object({ cents: z.int() }).meta({ id: 'shop/Money' });
const Category = z.object({
  name: z.string().default('none'),
  get children() {
    return z.array(Category).optional();
  },
});

const Placed = defineMessage({
  exchange: 'shop',
  routingKey: 'order.placed',
  description: 'A customer has ordered.',
  version: 2,
  schema: z.object({
    total: Money,
    category: Category,
    at: z.coerce.date(),
    count: z.string().transform(Number),
    default: Money.optional(),
  }),
});

const Thread: v.GenericSchema = v.object({ text: v.string(), replies: v.array(v.lazy(() => Thread)) });
const Quote = defineMessage({
  queue: 'quotes',
  schema: v.objectAsync({
    sku: v.pipeAsync(
      v.string(),
      v.checkAsync(async () => true),
    ),
    thread: Thread,
  }),
  reply: v.number(),
});

const { node } = scope({ node: { id: 'string.numeric.parse', 'next?': 'node', 'at?': 'Date' } }).export();
const Linked = defineMessage({ exchange: 'graph', routingKey: ({ id }) => `node.${id}`, schema: node });

class Line {
  @IsInt() @Min(1) quantity!: number;
  @IsOptional() @ValidateNested() @Type(() => Line) gift?: object;
}

class Invoice {
  @IsEmail() to!: string;
  @IsIn(['open', 'paid']) state: string = 'open';
  @IsString({ each: true }) notes!: string[];
  @ValidateNested({ each: true }) @Type(() => Line) lines!: Line[];
}

const Invoiced = defineMessage({ exchange: 'billing', schema: Invoice });
const Opaque = defineMessage({ queue: 'opaque', schema: mini.object({ id: mini.string() }) });

@Controller()
class Orders {
  @MqConsumer('search', { message: Placed, tags: ['eu'], rate: { max: 5 } }) index() {}
  @MqConsumer('audit', { exchange: 'shop', routingKey: ['order.*', '#.failed.#'] }) audit() {}
  @MqConsumer('nodes', { message: Linked, routingKey: 'node.*' }) link() {}
  @MqConsumer('odd {name}?#/~') odd() {}
  @MqConsumer('invoices', { message: Invoiced, connection: 'eu' }) bill() {}
  @MqConsumer('replay', { message: Placed, stream: 'history' }) replay() {}
  @MqConsumer('archive', { stream: 'history' }) archive() {}
  @MqConsumer('foreign', { stream: 'elsewhere' }) foreign() {}
  @MqConsumer('nightly', { schedule: { cron: '0 2 * * *' } }) nightly() {}
  @EventPattern('user.created') created(_user: unknown) {}
  @MessagePattern({ cmd: 'sum' }) sum() {}

  @MqConsumer('quotes', { message: Quote }) quote() {
    return 1;
  }
}

@Injectable({ scope: Scope.REQUEST })
class Checkout {
  @MqPublish(Placed)
  @MqPublish({ exchange: 'shop', routingKey: () => 'computed' })
  @MqPublish('emails')
  async place() {
    return undefined;
  }
}

/** No broker runs at `port`. */
export async function createDocument(port: number) {
  @Module({
    imports: [
      MqModule.forRoot({
        url: [`amqp://shop:secret@127.0.0.1:${port}/a%2Fb`, `amqps://shop:secret@127.0.0.1:${port}/a%2Fb`],
        streams: { history: { exchange: 'shop', routingKey: 'order.*' } },
        patternQueue: 'patterns',
        consumers: { quotes: { queue: 'quotes.v2' } },
        exchanges: { graph: { type: 'x-consistent-hash' } },
      }),
      MqModule.forRoot({
        url: `amqp://127.0.0.1:${port}`,
        connection: 'eu',
        exchanges: { billing: { type: 'fanout' } },
      }),
    ],
    controllers: [Orders],
    providers: [Checkout],
  })
  class AppModule {}

  const warnings: unknown[] = [];
  const logger = { log() {}, warn: (line: unknown) => warnings.push(line), error: console.error };
  const app = await NestFactory.create(AppModule, { logger });
  const sends = [Quote, Linked, Opaque, 'reports', { ...Invoiced, connection: 'eu' }];
  const document = MqAsyncApi.createDocument(app, { title: 'Shop', version: '1.0.0' }, { sends });
  await app.close();
  return { document, warnings };
}
