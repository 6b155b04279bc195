import { type Command, Option } from 'commander';
import { at } from './api.js';
import { printError, type Row } from './output.js';
import { addVerb, wholeNumber } from './verb.js';

interface ShownLimits {
  readonly rates: Array<{ limit: number; window_ms: number }>;
  readonly max_active: number | null;
  readonly key_rates: ShownLimits['rates'];
  readonly key_max_active: number | null;
  readonly held_by: string | null;
}

export function addLimitVerbs(program: Command): void {
  addVerb<{ limit?: number }>(program, {
    usage: 'list_fair_keys <queue>',
    summary: "list a queue's fair keys, the longest backlog first",
    examples: ['webhooks', 'webhooks --limit 10 --formatter json'],
    options: [new Option('--limit <count>', 'at most so many, up to 1000 (100)').argParser(wholeNumber)],
    run: async ({ api, out, vhost, flags }, queue: string) => {
      const { items, total, complete } = await api.get<{ items: Row[]; total: number; complete: boolean }>(
        `${at`queues/${vhost}/${queue}/fair-keys`}?limit=${flags.limit ?? 100}`,
      );
      out.say(`Listing ${items.length} of ${total} fair keys of queue "${queue}" ...`);
      out.table(items, ['key', 'messages_ready', 'messages_unacknowledged', 'held_by']);
      if (!complete) printError('The queue has just opened, and has not found all of its keys yet.');
    },
  });
  addVerb(program, {
    usage: 'list_queue_limits <queue>',
    summary: "list the limits on a queue's deliveries, and say which one holds it back",
    examples: ['webhooks'],
    run: async ({ api, out, vhost }, queue: string) => {
      const shown = await api.get<ShownLimits>(at`queues/${vhost}/${queue}/limits`);
      if (out.isJson) return out.json(shown);
      const rows = [
        ...shown.rates.map((rate) => ({ name: 'rate-limit', ...rate })),
        { name: 'max-active', limit: shown.max_active },
        ...shown.key_rates.map((rate) => ({ name: 'key-rate-limit', ...rate })),
        { name: 'key-max-active', limit: shown.key_max_active },
      ];
      out.say(`Listing limits of queue "${queue}", which is held back by ${shown.held_by ?? 'none'} ...`);
      out.table(
        rows.filter(({ limit }) => limit !== null),
        ['name', 'limit', 'window_ms'],
      );
    },
  });
}
