import querystring from 'node:querystring';
import type { LoggerService, Type } from '@nestjs/common';
import { isStandard, type Schema } from '../contracts/schema.js';
import type { StandardSchema } from '../contracts/standard-schema.js';
import { messageOf, quote } from '../text.js';
import { classJsonSchema, type JsonSchema } from './class-json-schema.js';
import { loadPackage } from './load-package.js';
import { Section } from './section.js';

/** AsyncAPI's schemas are a superset of this draft. */
const TARGET = 'draft-07';
const DEFINITION_KEYWORDS = ['definitions', '$defs'];
/** These hold a user's values, in which `$ref` is only text. */
const VALUE_KEYWORDS = new Set(['const', 'enum', 'default', 'examples']);
/** These hold schemas under names that a user chooses, which are no keywords. */
const MAP_KEYWORDS = new Set(['properties', 'patternProperties', 'dependencies']);

/** By vendor: how to have a library leave out a rule that JSON Schema lacks, in place of failing. */
const LENIENT_OPTIONS: Readonly<Record<string, object>> = {
  zod: { unrepresentable: 'any' },
  arktype: { fallback: ({ base }: { base: unknown }) => base },
  valibot: { errorMode: 'ignore' },
};

export type ToJsonSchema = (schema: unknown) => object | undefined;

/** The document's schemas. Each describes a schema's input, since that is what travels. */
export class Schemas {
  readonly section = new Section('#/components/schemas');

  constructor(
    private readonly custom: ToJsonSchema | undefined,
    private readonly log: LoggerService,
  ) {}

  refer(schema: Schema, name: string): { $ref: string } {
    const ownName = isStandard(schema) ? name : schema.name;
    const { $ref } = this.section.add(schema, ownName, (ref) =>
      this.embed(this.convert(schema, name), name, ref),
    );
    return { $ref };
  }

  private convert(schema: Schema, name: string): JsonSchema {
    const given = this.custom?.(schema);
    if (given) return given as JsonSchema;
    try {
      if (isStandard(schema)) return standardJsonSchema(schema);
      return classJsonSchema(schema, (nested: Type) => this.refer(nested, nested.name));
    } catch (error) {
      this.log.warn(
        `The AsyncAPI document cannot describe the schema of ${quote(name)}: ${messageOf(error)}. ` +
          'The option toJsonSchema of createDocument can convert it.',
      );
      return {};
    }
  }

  /** A schema's references start from its own root, which in the document is at `ref`. Its definitions get entries. */
  private embed({ $schema: _draft, ...root }: JsonSchema, name: string, ref: string): JsonSchema {
    const definitions = new Map<string, [string, JsonSchema]>();
    for (const keyword of DEFINITION_KEYWORDS) {
      for (const entry of Object.entries((root[keyword] ?? {}) as Record<string, JsonSchema>))
        definitions.set(`#/${keyword}/${entry[0]}`, entry);
      delete root[keyword];
    }
    const rebase = (pointer: string): string => {
      const entry = definitions.get(pointer) ?? definitions.get(unescaped(pointer));
      if (entry) return this.section.add(entry, `${name}_${entry[0]}`, () => withRefs(entry[1], rebase)).$ref;
      return pointer.startsWith('#') && !pointer.startsWith('#/components/')
        ? ref + pointer.slice(1)
        : pointer;
    };
    return withRefs(root, rebase);
  }
}

/** Asks by https://standardschema.dev/json-schema. Valibot keeps its converter in a package of its own. */
function standardJsonSchema(schema: StandardSchema): JsonSchema {
  const { vendor, jsonSchema } = schema['~standard'] as {
    vendor: string;
    jsonSchema?: { input(options: object): JsonSchema };
  };
  const libraryOptions = LENIENT_OPTIONS[vendor];
  if (jsonSchema) return jsonSchema.input({ target: TARGET, libraryOptions });
  if (vendor !== 'valibot') throw new Error(`this schema of ${vendor} offers no JSON Schema`);
  const converter = loadPackage<{ toJsonSchema(schema: unknown, options: object): JsonSchema }>(
    '@valibot/to-json-schema',
  );
  return converter.toJsonSchema(schema, { ...libraryOptions, typeMode: 'input' });
}

function withRefs<Node>(node: Node, rebase: (pointer: string) => string, isMap = false): Node {
  if (Array.isArray(node)) return node.map((item: unknown) => withRefs(item, rebase)) as Node;
  if (typeof node !== 'object' || node === null) return node;
  const entries = Object.entries(node).map(([key, value]: [string, unknown]) => {
    if (isMap) return [key, withRefs(value, rebase)];
    if (key === '$ref' && typeof value === 'string') return [key, rebase(value)];
    return [key, VALUE_KEYWORDS.has(key) ? value : withRefs(value, rebase, MAP_KEYWORDS.has(key))];
  });
  return Object.fromEntries(entries) as Node;
}

/** Some libraries escape a definition's name in a pointer, as RFC 6901 says, and some do not. */
function unescaped(pointer: string): string {
  return querystring.unescape(pointer).replaceAll('~1', '/').replaceAll('~0', '~');
}
