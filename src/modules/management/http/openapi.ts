import { z } from 'zod';
import { VERSION } from '../../../version.js';
import type { View } from '../views/fields.js';
import type { OperationFacts } from './operation.js';

const TEXT = { type: 'string' };
const ERROR = { type: 'object', properties: { error: TEXT, reason: TEXT, detail: TEXT } };

const json = (schema: object): View => ({ 'application/json': { schema } });

function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return { ...z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }), $schema: undefined };
}

/** Collects the routes as they are registered, so that the description cannot differ from them. */
export class OpenApi {
  private readonly routes: Array<{ method: string; url: string; facts: OperationFacts }> = [];

  add(method: string, url: string, facts: OperationFacts): void {
    if (method !== 'HEAD') this.routes.push({ method: method.toLowerCase(), url, facts });
  }

  document(): View {
    const paths: Record<string, View> = {};
    for (const { method, url, facts } of this.routes)
      (paths[url.replace(/:(\w+)/g, '{$1}')] ??= {})[method] = describe(method, url, facts);
    return {
      openapi: '3.1.0',
      info: { title: 'NestMQ', version: VERSION },
      servers: [{ url: '..' }],
      security: [{ basic: [] }],
      components: { securitySchemes: { basic: { type: 'http', scheme: 'basic' } } },
      paths,
    };
  }
}

function describe(
  method: string,
  url: string,
  { summary, role = 'management', query, body, status = 200 }: OperationFacts,
): View {
  const inPath = [...url.matchAll(/:(\w+)/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const inQuery = Object.entries((query && jsonSchema(query).properties) ?? {}).map(([name, schema]) => ({
    name,
    in: 'query',
    schema,
  }));
  return {
    summary,
    ...(role === 'anyone'
      ? { security: [] }
      : { description: `Needs the tag \`${role}\`, or one that includes it.` }),
    parameters: [...inPath, ...inQuery],
    requestBody: body && { content: json(jsonSchema(body)) },
    responses: {
      [status]: { description: 'Done' },
      ...(method === 'put' && { 204: { description: 'It existed already, or was changed' } }),
      default: { description: 'Refused', content: json(ERROR) },
    },
  };
}
