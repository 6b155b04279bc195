import { type INestApplicationContext, Logger } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { invalid } from '../checks.js';
import { MqTransport } from '../mq-transport.js';
import { UnknownOptions } from '../unknown-options.js';
import { Document } from './document.js';
import { findFlows, type Sent } from './flows.js';
import { Schemas, type ToJsonSchema } from './schemas.js';
import { findSenders } from './senders.js';

/** AsyncAPI's Info Object. */
export interface MqAsyncApiInfo {
  title: string;
  version: string;
  description?: string;
  termsOfService?: string;
  contact?: { name?: string; url?: string; email?: string };
  license?: { name: string; url?: string };
  tags?: readonly { name: string; description?: string }[];
  externalDocs?: { url: string; description?: string };
}

export interface MqAsyncApiOptions {
  /** The contracts and targets that the app's code publishes to, which no decorator shows. It may be empty. */
  sends?: readonly Sent[];
  /** Gives a schema as JSON Schema of draft 7, or `undefined` to leave that to the library. */
  toJsonSchema?: ToJsonSchema;
}

type Entries = Record<string, Record<string, unknown>>;

/** Plain data, ready for `JSON.stringify`. */
export interface MqAsyncApiDocument {
  asyncapi: string;
  info: MqAsyncApiInfo;
  servers: Entries;
  channels: Entries;
  operations: Entries;
  components: { messages: Entries; schemas: Entries };
}

const OPTIONS: Record<keyof MqAsyncApiOptions, true> = { sends: true, toJsonSchema: true };

export class MqAsyncApi {
  /** An AsyncAPI 3 document of what the app sends and handles. The app need not be started, and nothing connects. */
  static createDocument(
    app: Pick<INestApplicationContext, 'get'>,
    info: MqAsyncApiInfo,
    options: MqAsyncApiOptions = {},
  ): MqAsyncApiDocument {
    for (const name of ['title', 'version'] as const)
      if (typeof info?.[name] !== 'string') throw invalid(`info.${name}`, 'a string', info?.[name]);
    const log = new Logger('MqModule');
    new UnknownOptions(log).check('MqAsyncApi.createDocument', options, { names: OPTIONS });
    const { registrations } = app.get(MqTransport);
    const document = new Document(new Schemas(options.toJsonSchema, log));
    for (const { runtime } of registrations) document.serversOf(runtime);
    const modules = app.get(ModulesContainer);
    for (const flow of findFlows(modules, registrations, options.sends ?? [])) document.add(flow);
    const senders = options.sends ? [] : findSenders(modules);
    if (senders.length > 0) {
      log.warn(
        `The AsyncAPI document may lack what is sent by ${senders.join(', ')}, since it cannot see the calls ` +
          'in a method. List their contracts and targets in the option sends of createDocument.',
      );
    }
    // This drops the fields that are undefined, and shares no object with the app.
    return JSON.parse(
      JSON.stringify({ asyncapi: '3.0.0', info, ...document.toJSON() }),
    ) as MqAsyncApiDocument;
  }
}
