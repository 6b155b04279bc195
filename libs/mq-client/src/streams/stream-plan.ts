import { checkDuration, checkText, checkWhole, invalid, MAX_DELAY_MS, MAX_NAME_BYTES } from '../checks.js';
import type { MqModuleOptions, MqStreamOptions } from '../options.js';
import { messageOf, quote } from '../text.js';

/** How one entry of the module's `streams` is declared. */
export interface StreamPlan {
  readonly exchange: string | undefined;
  readonly routingKeys: readonly string[];
  readonly arguments: Record<string, unknown>;
}

/** Throws, naming the stream, if its options are invalid. */
export function planStreams({ streams = {}, exchanges = {} }: MqModuleOptions): Map<string, StreamPlan> {
  return new Map(
    Object.entries(streams).map(([name, options]) => {
      try {
        return [checkText('its name', name, 1, MAX_NAME_BYTES), planOf(options ?? {}, exchanges)];
      } catch (cause) {
        throw new Error(`MqModule's streams[${quote(name)}]: ${messageOf(cause)}`, { cause });
      }
    }),
  );
}

function planOf(options: MqStreamOptions, exchanges: NonNullable<MqModuleOptions['exchanges']>): StreamPlan {
  const { exchange, routingKey, maxAgeMs, maxBytes } = options;
  if (exchange !== undefined) checkText('exchange', exchange, 1, MAX_NAME_BYTES);
  else if (routingKey !== undefined) throw new Error('routingKey needs exchange');
  const isDirect = exchange === 'amq.direct' || exchanges[exchange ?? '']?.type === 'direct';
  if (isDirect && routingKey === undefined) throw new Error('a direct exchange needs routingKey');
  const routingKeys = [routingKey ?? '#']
    .flat()
    .map((key) => checkText('routingKey', key, 0, MAX_NAME_BYTES));
  if (routingKeys.length === 0) throw invalid('routingKey', 'a key, or a list of at least one', routingKey);
  const args: Record<string, unknown> = { ...options.arguments, 'x-queue-type': 'stream' };
  if (maxAgeMs !== undefined)
    args['x-max-age'] = `${Math.ceil(checkDuration('maxAgeMs', maxAgeMs, 1, MAX_DELAY_MS) / 1000)}s`;
  if (maxBytes !== undefined)
    args['x-max-length-bytes'] = checkWhole('maxBytes', maxBytes, 1, Number.MAX_SAFE_INTEGER);
  return { exchange, routingKeys, arguments: args };
}
