import { isUtf8 } from 'node:buffer';
import { printParseErrorCode, visit } from 'jsonc-parser';
import { preconditionFailed } from '../broker/broker-error.js';
import { KIB } from '../broker/limits.js';
import { LargeJson } from './large-json.js';

const MAX_CHARS_AT_ONCE = 128 * KIB;

/**
 * Reads JSON, with or without a byte-order mark. An error names the line and column, and repeats no secret.
 * With `exactIntegers`, an integer that a `number` would round is a `bigint`.
 */
export async function parseJson(
  bytes: Uint8Array,
  maxValues: number = Infinity,
  exactIntegers: boolean = false,
): Promise<unknown> {
  if (!isUtf8(bytes)) throw preconditionFailed('not JSON: the text is not UTF-8; save it as UTF-8');
  const text = new TextDecoder().decode(bytes);
  if (text.length > MAX_CHARS_AT_ONCE || (exactIntegers && /\d{16}/.test(text)))
    return new LargeJson(text, maxValues, exactIntegers).parse();
  try {
    return JSON.parse(text);
  } catch {
    throw preconditionFailed(`not JSON: ${locateSyntaxError(text)}`);
  }
}

function locateSyntaxError(text: string): string {
  let place = 'it is nested too deeply';
  const onError = (code: number, _offset: number, _length: number, line: number, column: number): never => {
    const problem = printParseErrorCode(code)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    place = `${problem} at line ${line + 1}, column ${column + 1}`;
    throw new SyntaxError(place);
  };
  try {
    visit(text, { onError }, { disallowComments: true });
  } catch {
    // The first error ends the visit.
  }
  return place;
}
