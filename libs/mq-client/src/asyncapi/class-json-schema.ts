import type { Type } from '@nestjs/common';
import type * as ClassTransformer from 'class-transformer';
import type * as ClassValidator from 'class-validator';
import { loadPackage } from './load-package.js';

export type JsonSchema = Record<string, unknown>;

type Rule = ReturnType<ClassValidator.MetadataStorage['getTargetValidationMetadatas']>[number];

const text = (format?: string) => (): JsonSchema => ({ type: 'string', format });

/** By class-validator's name for a rule. One that is not here is left out, so the document allows more than the class. */
const KEYWORDS: Readonly<Record<string, (...constraints: never[]) => JsonSchema>> = {
  isString: text(),
  isNumberString: text(),
  isEmail: text('email'),
  isUuid: text('uuid'),
  isUrl: text(),
  isDate: text('date-time'),
  isDateString: text(),
  isIso8601: text(),
  isInt: () => ({ type: 'integer' }),
  isNumber: () => ({ type: 'number' }),
  isBoolean: () => ({ type: 'boolean' }),
  isObject: () => ({ type: 'object' }),
  isArray: () => ({ type: 'array' }),
  isEnum: (_enum: object, values: unknown[]) => ({ enum: values }),
  isIn: (values: unknown[]) => ({ enum: values }),
  equals: (value: unknown) => ({ const: value }),
  min: (minimum: number) => ({ minimum }),
  max: (maximum: number) => ({ maximum }),
  isPositive: () => ({ exclusiveMinimum: 0 }),
  isNegative: () => ({ exclusiveMaximum: 0 }),
  minLength: (minLength: number) => ({ type: 'string', minLength }),
  maxLength: (maxLength: number) => ({ type: 'string', maxLength }),
  isLength: (minLength: number, maxLength?: number) => ({ type: 'string', minLength, maxLength }),
  // JSON Schema's patterns have no flags.
  matches: (pattern: RegExp | string, flags?: string) => {
    const { source, ignoreCase, multiline, dotAll } = new RegExp(pattern, flags);
    return { type: 'string', pattern: ignoreCase || multiline || dotAll ? undefined : source };
  },
  arrayNotEmpty: () => ({ type: 'array', minItems: 1 }),
  arrayMinSize: (minItems: number) => ({ type: 'array', minItems }),
  arrayMaxSize: (maxItems: number) => ({ type: 'array', maxItems }),
};

/** Describes a class by its class-validator rules. `refer` gives a reference to a nested class. */
export function classJsonSchema(type: Type, refer: (nested: Type) => JsonSchema): JsonSchema {
  const storage = loadPackage<typeof ClassValidator>('class-validator').getMetadataStorage();
  const rules = storage.getTargetValidationMetadatas(type, '', false, false);
  const defaults = new type() as Record<string, unknown>;
  const properties: Record<string, JsonSchema> = {};
  const required: string[] = [];
  for (const [name, own] of Object.entries(storage.groupByPropertyName(rules))) {
    const schema = propertySchema(type, name, own, refer);
    const isConditional = own.some((rule) => rule.type === 'conditionalValidation');
    const isChecked = own.some((rule) => rule.type !== 'whitelistValidation');
    properties[name] = isConditional ? { anyOf: [schema, { type: 'null' }] } : schema;
    if (isChecked && !isConditional && defaults[name] === undefined) required.push(name);
  }
  return { type: 'object', properties, required };
}

function propertySchema(
  type: Type,
  name: string,
  rules: Rule[],
  refer: (nested: Type) => JsonSchema,
): JsonSchema {
  const whole = keywordsOf(rules.filter(({ each }) => !each));
  const isList =
    whole.type === 'array' ||
    rules.some(({ each }) => each) ||
    Reflect.getMetadata('design:type', type.prototype as object, name) === Array;
  const nested = rules.some((rule) => rule.type === 'nestedValidation') && nestedClassOf(type, name);
  if (!isList) return nested ? refer(nested) : whole;
  return {
    ...whole,
    type: 'array',
    items: nested ? refer(nested) : keywordsOf(rules.filter(({ each }) => each)),
  };
}

function keywordsOf(rules: Rule[]): JsonSchema {
  const found = rules.map(({ name = '', constraints }) =>
    Object.hasOwn(KEYWORDS, name) ? KEYWORDS[name]!(...((constraints ?? []) as never[])) : {},
  );
  return Object.fromEntries(found.flatMap(Object.entries).filter(([, value]) => value !== undefined));
}

/** class-transformer has no public list of its `@Type` decorators, so it is asked for its result. */
function nestedClassOf(type: Type, name: string): Type | undefined {
  const { plainToInstance } = loadPackage<typeof ClassTransformer>('class-transformer');
  try {
    const { constructor } = (plainToInstance(type, { [name]: {} }) as Record<string, object>)[name]!;
    return constructor === Object || constructor === Array ? undefined : (constructor as Type);
  } catch {
    // One of the class's transforms cannot do with an empty object.
    return undefined;
  }
}
