import type { FieldTable, FieldValue } from '../../../codec/field-table.js';
import { flagHeader, type Headers } from './frame.js';

/** The consumer arguments with which a SUBSCRIBE reads a stream. The headers have RabbitMQ's forms. */
export function streamArgumentsOf(headers: Headers): FieldTable {
  return {
    'x-stream-offset': startOf(headers.get('x-stream-offset')),
    'x-stream-filter': headers.get('x-stream-filter')?.split(','),
    'x-stream-match-unfiltered': flagHeader(headers, 'x-stream-match-unfiltered'),
    'x-filter': headers.get('x-filter'),
  };
}

function startOf(text: string | undefined): FieldValue | undefined {
  const [, kind, digits] = /^(offset|timestamp)=(\d{1,15})$/.exec(text ?? '') ?? [];
  if (kind === undefined) return text;
  return kind === 'offset' ? Number(digits) : new Date(1000 * Number(digits));
}
