import {
  decodeFieldTable,
  encodeFieldTable,
  type FieldTable,
  isFloatField,
} from '../../../codec/field-table.js';
import { errorMessage } from '../../../common/error-message.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { sameField } from '../../broker/message/field-equality.js';
import { tableView } from '../views/fields.js';

// JSON has no bytes, timestamps or 64-bit integers, and a binding that lost such a type would match other messages.
// So an entry with one also has `encoded_arguments`: the table as AMQP encodes it, in Base64. RabbitMQ ignores that.

const asJson = (table: FieldTable): FieldTable => JSON.parse(JSON.stringify(tableView(table))) as FieldTable;

/** The names of the arguments that would not come back from JSON as they are. */
export function typedArguments(table: FieldTable): string[] {
  const json = asJson(table);
  return Object.keys(table).filter((name) => !sameField(table[name], json[name]));
}

/** Returns nothing if JSON loses nothing. A whole number that was declared as a float has to stay one, too. */
export function encodeArguments(table: FieldTable): string | undefined {
  const names = Object.keys(table);
  if (names.length === 0) return undefined;
  const hasWholeFloat = names.some((name) => isFloatField(table, name) && Number.isInteger(table[name]));
  return hasWholeFloat || typedArguments(table).length > 0
    ? encodeFieldTable(table).toString('base64')
    : undefined;
}

/** Gives the arguments their types back. One that somebody has edited, added or removed in the JSON stays so. */
export function decodeArguments(given: FieldTable, encoded: string | undefined): FieldTable {
  if (encoded === undefined) return given;
  let table: FieldTable;
  try {
    table = decodeFieldTable(Buffer.from(encoded, 'base64'));
  } catch (error) {
    throw preconditionFailed(`encoded_arguments is no field table: ${errorMessage(error)}`);
  }
  const json = asJson(table);
  for (const name of Object.keys(table)) if (!Object.hasOwn(given, name)) delete table[name];
  for (const [name, value] of Object.entries(given)) if (!sameField(value, json[name])) table[name] = value;
  return table;
}
