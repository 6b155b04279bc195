import { Buffer } from 'node:buffer';
import type { FieldValue } from '../../../codec/field-table.js';
import { brokerHeaderBit } from '../../../codec/property-summary.js';
import { preconditionFailed } from '../broker-error.js';
import type { Message } from './message.js';
import { quote } from '../quote.js';

/** What an argument or a header may hold. `parse` gives `undefined` for anything else. */
export interface FieldCheck<Value> {
  readonly expected: string;
  parse(value: FieldValue): Value | undefined;
}

/** `subject` completes "invalid …", such as "arg 'x-expires' for queue 'a' in vhost '/'". */
export function checkField<Value>(
  value: FieldValue | undefined,
  check: FieldCheck<Value>,
  subject: string,
): Value | undefined {
  if (value === undefined) return undefined;
  const parsed = check.parse(value);
  return parsed === undefined ? refuse(value, check, subject) : parsed;
}

/** A header that is addressed to the broker, and what it may hold. Its name is ASCII, and `CC`, `BCC` or `x-…`. */
export class CheckedHeader<Value> {
  private readonly bit: number;

  constructor(
    private readonly name: string,
    private readonly check: FieldCheck<Value>,
  ) {
    this.bit = brokerHeaderBit(name);
  }

  /** Refuses a value that fails the check. A publish asks for a dozen headers, so an absent one costs one test. */
  read(message: Message): Value | undefined {
    return (message.summary.brokerHeaderBits & this.bit) === 0 ? undefined : this.search(message);
  }

  private search(message: Message): Value | undefined {
    const value = message.header(this.name);
    if (value === undefined) return undefined;
    const parsed = this.check.parse(value);
    return parsed === undefined ? refuse(value, this.check, `header '${this.name}'`) : parsed;
  }
}

function refuse(value: FieldValue, check: FieldCheck<unknown>, subject: string): never {
  throw preconditionFailed(`invalid ${subject}: expected ${check.expected}, got ${describeValue(value)}`);
}

export function describeValue(value: FieldValue | undefined): string {
  if (value === undefined) return 'none';
  if (typeof value === 'string') return quote(value.length > 60 ? `${value.slice(0, 60)}...` : value);
  if (value === null || typeof value !== 'object') return String(value);
  if (Array.isArray(value)) return `[${value.slice(0, 8).map(describeValue).join(', ')}]`;
  return Buffer.isBuffer(value) ? 'bytes' : value instanceof Date ? 'a timestamp' : 'a table';
}

export function integer(min: number, max: number = Infinity): FieldCheck<number> {
  return {
    expected: max === Infinity ? `an integer of at least ${min}` : `an integer from ${min} to ${max}`,
    parse(value) {
      const number = typeof value === 'bigint' ? Number(value) : value;
      const isValid =
        typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max;
      return isValid ? number : undefined;
    },
  };
}

/** Our extensions also take fractions and decimal strings, which is all that some clients can send. */
export function amount(min: number, max: number): FieldCheck<number> {
  return {
    expected: `a number from ${min} to ${max}`,
    parse(value) {
      const isDecimal = typeof value === 'string' && /^\d{1,20}(\.\d{1,20})?$/.test(value);
      const number = isDecimal || typeof value === 'bigint' ? Number(value) : value;
      return typeof number === 'number' && number >= min && number <= max ? Math.ceil(number) : undefined;
    },
  };
}

export function text(maxBytes: number): FieldCheck<string> {
  return {
    expected: `a string of at most ${maxBytes} bytes`,
    parse: (value) => (typeof value === 'string' && fits(value, maxBytes) ? value : undefined),
  };
}

/** A name that the user chose for something. The number 7 and the string "7" name the same. */
export function identifier(maxBytes: number): FieldCheck<string> {
  return {
    expected: `a number, or a string of 1 to ${maxBytes} bytes`,
    parse(value) {
      if (typeof value === 'number' || typeof value === 'bigint') return String(value);
      return typeof value === 'string' && value !== '' && fits(value, maxBytes) ? value : undefined;
    },
  };
}

/** A code unit takes three bytes at most, so most strings need no measuring. */
function fits(value: string, maxBytes: number): boolean {
  return 3 * value.length <= maxBytes || Buffer.byteLength(value) <= maxBytes;
}

export function oneOf<const Choice extends string>(...choices: Choice[]): FieldCheck<Choice> {
  return {
    expected: `one of ${choices.join(', ')}`,
    parse: (value) => choices.find((choice) => choice === value),
  };
}

export function listOf<Item>(item: FieldCheck<Item>, maxItems: number): FieldCheck<Item[]> {
  return {
    expected: `a list of at most ${maxItems} items, each ${item.expected}`,
    parse(value) {
      if (!Array.isArray(value) || value.length > maxItems) return undefined;
      const items = value.map((each) => item.parse(each));
      return items.every((each) => each !== undefined) ? items : undefined;
    },
  };
}

export const flag: FieldCheck<boolean> = {
  expected: 'a boolean',
  parse: (value) => (typeof value === 'boolean' ? value : undefined),
};
