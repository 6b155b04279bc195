import { z } from 'zod';
import type { FieldTable } from '../../codec/field-table.js';
import { preconditionFailed } from '../broker/broker-error.js';
import { quote } from '../broker/quote.js';

export { refusal, validate } from '../broker/validate.js';

/** `null` and absence mean the same to RabbitMQ, and `rabbitmqadmin` sends both. */
export function optional<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  return z.preprocess((value) => value ?? undefined, schema.optional());
}

export function withDefault<Schema extends z.ZodType>(
  schema: Schema,
  fallback: z.output<Schema>,
): z.ZodType<z.output<Schema>> {
  return z.preprocess((value) => value ?? undefined, schema.default(fallback as never)) as z.ZodType<
    z.output<Schema>
  >;
}

// Query strings are text, and `rabbitmqadmin` sends its flags and numbers as text too.
export const flag = z.preprocess(
  (value) => (value === 'true' || value === 'false' ? value === 'true' : value),
  z.boolean(),
);

export function whole(min: number, max: number = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  return z.preprocess(
    (value) => (typeof value === 'string' && /^-?\d+$/.test(value) ? Number(value) : value),
    z.int().min(min).max(max),
  );
}

/** Erlang writes an empty table as an empty list. */
export function emptyAsObject<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z
    .preprocess(
      (value) => (value === null || (Array.isArray(value) && value.length === 0) ? {} : value),
      schema,
    )
    .prefault({}) as z.ZodType<z.output<Schema>>;
}

export const table = emptyAsObject(z.record(z.string(), z.any())) as z.ZodType<FieldTable>;

/** A place in a stream, as `x-stream-offset` gives it. An offset may come as text. */
export const PLACE = z.union([whole(0), z.string().max(64)]);

/** The fields by which routes select messages. */
export const MESSAGE_MATCH = {
  message_id: z.string().optional(),
  key: z.string().optional(),
  error: z.string().optional(),
};

export function oneOf<const Word extends string>(...words: [Word, ...Word[]]): z.ZodType<Word> {
  const error = ({ input }: { input?: unknown }): string =>
    `expected ${words.join(', ')}${typeof input === 'string' ? `; ${quote(input.slice(0, 80))} is not supported` : ''}`;
  return z.enum(words, { error });
}

export function decodePayload({
  payload,
  payload_encoding: encoding,
}: {
  payload: string;
  payload_encoding: 'string' | 'base64';
}): Buffer {
  if (encoding === 'string') return Buffer.from(payload);
  // Node's decoder skips what it cannot read, which would publish other bytes than were meant.
  if (/[^\w+/=\s-]|=[^=\s]/.test(payload)) throw preconditionFailed('the payload is not base64');
  return Buffer.from(payload, 'base64');
}
