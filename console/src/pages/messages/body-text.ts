import type { Message } from '../../api/types';

const JSON_TOKEN = /"(?:[^"\\]+|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const MAX_INDENT_LEVELS = 20;
const HEX_ROW_BYTES = 16;

export interface Token {
  readonly text: string;
  readonly kind: 'key' | 'string' | 'literal' | 'mark';
}

/** Indents the text itself, since parsing and printing it would round large numbers and merge repeated keys. */
export function indentJson(json: string): Token[] | undefined {
  try {
    JSON.parse(json);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newLine = (change: number): string =>
    `\n${'  '.repeat(Math.min((depth += change), MAX_INDENT_LEVELS))}`;
  return json.match(JSON_TOKEN)!.map((text, index, all): Token => {
    if (text === '{' || text === '[') return { kind: 'mark', text: text + newLine(1) };
    if (text === '}' || text === ']') return { kind: 'mark', text: newLine(-1) + text };
    if (text === ',') return { kind: 'mark', text: text + newLine(0) };
    if (text === ':') return { kind: 'mark', text: ': ' };
    if (text.startsWith('"')) return { kind: all[index + 1] === ':' ? 'key' : 'string', text };
    return { kind: /^[[{]/.test(text) ? 'mark' : 'literal', text };
  });
}

/** What was typed in place of a body. A text area loses carriage returns, and JSON that breaks is a slip of the hand. */
export function editedBody(original: string, typed: string): string {
  if (/^\s*[[{]/.test(original) && indentJson(original) && !indentJson(typed))
    throw new Error('The body was JSON, and this is not. Nothing was redriven.');
  return original.includes('\r\n') ? typed.replace(/\r?\n/g, '\r\n') : typed;
}

/** The bytes of a body that is not meant for reading. Protobuf is often valid UTF-8, full of control characters. */
export function binaryOf({ payload, payload_encoding }: Message): Uint8Array | undefined {
  if (payload_encoding === 'base64') return Uint8Array.from(atob(payload), (letter) => letter.charCodeAt(0));
  return /[^\P{Cc}\t\n\r]/u.test(payload) ? new TextEncoder().encode(payload) : undefined;
}

export function hexDump(bytes: Uint8Array): string {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0');
  const rows: string[] = [];
  for (let offset = 0; offset < bytes.length; offset += HEX_ROW_BYTES) {
    const row = [...bytes.subarray(offset, offset + HEX_ROW_BYTES)];
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '.'));
    const numbers = row.map((byte) => hex(byte, 2)).join(' ');
    rows.push(`${hex(offset, 8)}  ${numbers.padEnd(3 * HEX_ROW_BYTES)} ${letters.join('')}`);
  }
  return rows.join('\n');
}
