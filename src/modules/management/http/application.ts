import type { IncomingMessage, ServerResponse } from 'node:http';
import { type ModuleRef, NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { Log } from '../../../common/log.js';
import { type BrokerSettings, SETTINGS } from '../../../environment.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { MIB } from '../../broker/limits.js';
import { serveConsole } from '../console/serve-console.js';
import { validate } from '../input.js';
import { parseJson } from '../parse-json.js';
import { ApiErrorFilter } from './api-error.js';
import { ApiModule } from './api.module.js';
import { Logins } from './logins.js';
import { OpenApi } from './openapi.js';

const MAX_BODY_BYTES = MIB;
/** Headers and arguments have to fit in 128 KiB, where each value takes a byte at least. */
const MAX_BODY_VALUES = 131_072;
const MAX_DEFINITIONS_BYTES = 64 * MIB;
/** A binding's key of 255 bytes is percent-encoded twice. */
const MAX_PARAMETER_CHARS = 4096;

export interface HttpApplication {
  handle(request: IncomingMessage, response: ServerResponse): void;
  close(): Promise<void>;
}

/** The API as a Nest application of its own, which an embedding app's guards, pipes and prefix do not reach. */
export async function createApplication(broker: ModuleRef): Promise<HttpApplication> {
  const adapter = new FastifyAdapter({
    bodyLimit: MAX_BODY_BYTES,
    routerOptions: { maxParamLength: MAX_PARAMETER_CHARS, ignoreTrailingSlash: true },
    skipMiddie: true,
  });
  const fastify = adapter.getInstance<FastifyInstance>();
  const app = await NestFactory.create(ApiModule.beside(broker), adapter, {
    bodyParser: false,
    abortOnError: false,
  });
  readBodies(fastify);
  guardOperations(fastify, app.get<BrokerSettings>(SETTINGS), app.get(Logins), app.get(OpenApi));
  serveConsole(fastify);
  await app.useGlobalFilters(new ApiErrorFilter(app.get(Log))).init();
  await fastify.ready();
  return {
    handle(request, response) {
      if (request.readableEnded)
        throw new Error('a body parser read the request first; mount ManagementHandler before it');
      // Scripts write the default exchange's empty name, which the router takes for no name at all.
      request.url = request.url!.replace(/^(\/api\/exchanges\/[^/?]+\/)\//, '$1amq.default/');
      fastify.routing(request, response);
    },
    close: () => app.close(),
  };
}

/** Scripts label JSON with any content type, or none, and upload definitions as a form's file. */
function readBodies(fastify: FastifyInstance): void {
  fastify.removeAllContentTypeParsers();
  fastify.addContentTypeParser(
    '*',
    { parseAs: 'buffer' },
    async ({ headers, is404, routeOptions }: FastifyRequest, bytes: Buffer) => {
      const type = headers['content-type'] ?? '';
      if (bytes.length === 0 || is404) return undefined;
      const { carries, exactIntegers } = routeOptions.config.operation ?? {};
      const maxValues = carries === 'definitions' ? Infinity : MAX_BODY_VALUES;
      if (!type.startsWith('multipart/form-data')) return parseJson(bytes, maxValues, exactIntegers);
      const form = await new Response(bytes, { headers: { 'content-type': type } })
        .formData()
        .catch(() => undefined);
      const file = form?.get('file');
      if (!file) throw preconditionFailed("the form has no field 'file'");
      return parseJson(new Uint8Array(await new Response(file).arrayBuffer()), maxValues);
    },
  );
}

/** Hooks rather than Nest's guards, which run only after a stranger's body has been read. */
function guardOperations(
  fastify: FastifyInstance,
  { maxMessageBytes }: BrokerSettings,
  logins: Logins,
  openApi: OpenApi,
): void {
  const limits = {
    message: MAX_BODY_BYTES + 2 * maxMessageBytes,
    definitions: MAX_DEFINITIONS_BYTES,
  };
  fastify.addHook('onRoute', (route) => {
    const facts = route.config?.operation;
    if (!facts && route.url.startsWith('/api/'))
      throw new Error(`${route.url} has no @Operation, and so no access check`);
    if (facts) openApi.add(String(route.method), route.url, facts);
    if (facts?.carries) route.bodyLimit = limits[facts.carries];
  });
  fastify.addHook('onRequest', async (request, reply) => {
    const facts = request.routeOptions.config.operation;
    if (!facts) return;
    reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
    if (facts.role === 'anyone') return;
    request.caller = await logins.identify(request);
    request.caller.require(facts.role ?? 'management');
  });
  fastify.addHook('preHandler', async (request) => {
    const { query, body } = request.routeOptions.config.operation ?? {};
    if (query) request.query = validate(query, request.query);
    if (body) request.body = validate(body, request.body ?? {});
  });
}
