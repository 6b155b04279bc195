import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { applyEdits, modify } from 'jsonc-parser';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { printError, type Row } from './output.js';
import { selectorOptions } from './queue-verbs.js';
import { addVerb, type Invocation, jsonObject, wholeNumber } from './verb.js';

const MAX_PAGE = 500;
const WHOLE_BODY_BYTES = 16 * 1024 * 1024;
const CELL_BODY_BYTES = 1024;

interface Selector {
  readonly messageId?: string;
  readonly key?: string;
  readonly error?: string;
}

interface ShownMessage extends Row {
  readonly properties: Row;
  readonly payload: string;
  readonly payload_encoding: string;
  readonly payload_bytes: number;
}

interface PublishFlags {
  readonly exchange?: string;
  readonly header?: Row;
  readonly messageId?: string;
  readonly properties?: string;
}

interface SearchPage {
  readonly items: ShownMessage[];
  readonly scanned: number;
  readonly total: number;
  readonly cursor: string | null;
  readonly unsearched_queues: string[];
}

function addHeader(text: string, headers: Row = {}): Row {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('It must be name=value.');
  return { ...headers, [text.slice(0, split)]: text.slice(split + 1) };
}

function queryOf(parameters: Record<string, string | number | undefined>): string {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  return new URLSearchParams(
    given.map(([name, value]): [string, string] => [name, String(value)]),
  ).toString();
}

function messageRow(message: ShownMessage): Row {
  const payload =
    (message.payload_encoding === 'base64' ? 'base64:' : '') +
    message.payload +
    (message.payload_bytes > CELL_BODY_BYTES ? '...' : '');
  return { ...message, message_id: message.properties.message_id, payload };
}

export function addMessageVerbs(program: Command): void {
  addVerb(program, {
    usage: 'publish <routing-key> [body]',
    summary:
      'publish a persistent message and wait for its confirm; a body that is not given is read from standard input',
    examples: ['orders \'{"total": 12}\'', '-e events order.placed -H x-deliver-after=60000 < order.json'],
    options: [
      new Option('-e, --exchange <name>', "the exchange; without it, the routing key is a queue's name"),
      new Option('-H, --header <name=value>', 'a header with a text value; it may be repeated').argParser(
        addHeader,
      ),
      new Option('--message-id <id>', 'the message id'),
      new Option('--properties <json>', 'other properties, such as {"content_type": "application/json"}'),
    ],
    run: publish,
  });
  addVerb(program, {
    usage: 'peek <queue>',
    summary: 'show messages without disturbing them',
    examples: ['orders.dlq', 'orders --state delayed --key order-7 --formatter json', 'history --from 1h'],
    options: [
      new Option('--state <state>', 'which ones')
        .choices(['ready', 'unacked', 'delayed', 'retrying'])
        .default('ready'),
      new Option('--limit <count>', 'at most so many').argParser(wholeNumber).default(10),
      new Option(
        '--from <start>',
        'in a stream: first, last, an offset, an ISO 8601 time, or an age such as 1h',
      ),
      ...selectorOptions(),
    ],
    run: peek,
  });
  addVerb(program, {
    usage: 'search <queue> [text]',
    summary: "find messages by text in the body, in any state and among the queue's dead letters",
    examples: ['orders ada@example.com', `orders --filter "region = 'eu' AND total > 100"`, 'orders --id 17'],
    options: [
      new Option('--filter <condition>', 'only those whose headers meet this SQL condition'),
      new Option('--id <number>', 'only the one with this number').argParser((text) =>
        wholeNumber(text.trim()),
      ),
      ...selectorOptions(),
      new Option('--state <states...>', 'only in these').choices([
        'ready',
        'unacked',
        'delayed',
        'retrying',
        'dead',
      ]),
      new Option('--limit <count>', 'at most so many').argParser(wholeNumber).default(10),
    ],
    run: search,
  });
  addVerb(program, {
    usage: 'tail <queue>',
    summary: 'show messages as they enter a queue, without taking them',
    examples: ['orders', 'orders --limit 1 --formatter json'],
    options: [new Option('--limit <count>', 'end after so many').argParser(wholeNumber)],
    run: tail,
  });
  for (const [word, tracing] of Object.entries({ on: true, off: false })) {
    addVerb(program, {
      usage: `trace_${word}`,
      summary: `switch tracing ${word} for a virtual host`,
      examples: ['-p shop'],
      run: async ({ api, out, vhost }) => {
        await api.get(at`vhosts/${vhost}`);
        await api.call('PUT', at`vhosts/${vhost}`, { tracing });
        out.say(`Tracing is ${word} for vhost "${vhost}".`);
      },
    });
  }
  addVerb<Selector>(program, {
    usage: 'trace',
    summary: 'show what happened to a message since trace_on',
    examples: ['--message-id m-1', '--key order-7'],
    options: selectorOptions().slice(0, 2),
    run: async ({ api, out, vhost, flags }) => {
      const query = queryOf({ message_id: flags.messageId, key: flags.key });
      const { tracing, events } = await api.get<{ tracing: boolean; events: Array<Row & { at: number }> }>(
        `${at`vhosts/${vhost}/trace`}?${query}`,
      );
      if (!tracing)
        throw new Failure(EXIT.refused, `tracing is off for vhost "${vhost}"; trace_on starts it`);
      if (out.isJson) return out.json(events);
      const rows = events.map((event) => ({
        ...event,
        at: new Date(event.at).toISOString(),
        queue: event.queue ?? event.routed_to,
      }));
      out.table(rows, ['at', 'step', 'message_id', 'key', 'queue', 'detail']);
    },
  });
}

/** It edits the JSON as text, since parsing that would round a header's large integer. */
function propertiesOf({ header = {}, messageId, properties: json = '{}' }: PublishFlags): string {
  const given = jsonObject(json, 'the properties');
  const set = (path: string[], value: unknown): string =>
    (json = applyEdits(json, modify(json, path, value, {})));
  if (!('delivery_mode' in given)) set(['delivery_mode'], 2);
  if (!('message_id' in given) && messageId !== undefined) set(['message_id'], messageId);
  if (given.headers === null || Array.isArray(given.headers)) set(['headers'], {});
  for (const [name, value] of Object.entries(header)) set(['headers', name], value);
  return json;
}

async function publish(
  { api, out, vhost, flags }: Invocation<PublishFlags>,
  routingKey: string,
  body?: string,
): Promise<void> {
  const properties = propertiesOf(flags);
  const payload = (body === undefined ? await buffer(process.stdin) : Buffer.from(body)).toString('base64');
  const path = at`exchanges/${vhost}/${flags.exchange || 'amq.default'}/publish`;
  const rest = JSON.stringify({ routing_key: routingKey, payload, payload_encoding: 'base64' });
  const request = Buffer.from(`{"properties":${properties},${rest.slice(1)}`);
  const answer = await api.call<{ routed: boolean; accepted_by?: string[]; duplicate_in?: string[] }>(
    'POST',
    path,
    request,
  );
  if (!answer.routed)
    throw new Failure(EXIT.notFound, `the message with the routing key "${routingKey}" reached no queue`);
  const { accepted_by: takers = [], duplicate_in: repeats } = answer;
  const repeated = `Dropped as a repeat by ${repeats?.join(', ')}.`;
  out.result(
    repeats ? (takers.length > 0 ? `Published to ${takers.join(', ')}. ` : '') + repeated : 'Published.',
    answer,
  );
}

async function peek(
  { api, out, vhost, flags }: Invocation<Selector & { state: string; limit: number; from?: string }>,
  queue: string,
): Promise<void> {
  const { state, limit, from, messageId, key, error } = flags;
  const messages: ShownMessage[] = [];
  const truncate = out.isJson ? WHOLE_BODY_BYTES : CELL_BODY_BYTES;
  for (let after: number | null = 0; after !== null && messages.length < limit;) {
    const query = queryOf({
      state,
      after,
      from,
      message_id: messageId,
      key,
      error,
      truncate,
      limit: Math.min(limit - messages.length, MAX_PAGE),
    });
    const page: { items: ShownMessage[]; next_after: number | null } = await api.get(
      `${at`queues/${vhost}/${queue}/messages`}?${query}`,
    );
    messages.push(...page.items);
    after = page.next_after;
  }
  if (out.isJson) out.json(messages);
  else if (messages.length === 0) out.say(`No ${state} message was found.`);
  else
    out.table(messages.map(messageRow), [
      'offset' in messages[0]! ? 'offset' : 'id',
      'message_id',
      'routing_key',
      'error',
      'payload',
    ]);
}

async function search(
  {
    api,
    out,
    vhost,
    flags,
  }: Invocation<Selector & { filter?: string; id?: number; state?: string[]; limit: number }>,
  queue: string,
  text?: string,
): Promise<void> {
  const { filter, id, error, state: states, limit } = flags;
  const query = {
    text,
    filter,
    id,
    error,
    states,
    message_id: flags.messageId?.trim(),
    key: flags.key?.trim(),
  };
  const truncate = out.isJson ? WHOLE_BODY_BYTES : CELL_BODY_BYTES;
  const { SingleBar } = await import('cli-progress');
  const bar = out.isQuiet
    ? undefined
    : new SingleBar({ format: 'Searching {bar} {value} of {total}', clearOnComplete: true });
  const messages: ShownMessage[] = [];
  let page: SearchPage | undefined;
  bar?.start(0, 0);
  try {
    while (page?.cursor !== null && messages.length < limit) {
      const step = { cursor: page?.cursor, truncate, limit: Math.min(limit - messages.length, MAX_PAGE) };
      page = await api.call<SearchPage>('POST', at`queues/${vhost}/${queue}/messages/search`, {
        ...query,
        ...step,
      });
      messages.push(...page.items);
      bar?.setTotal(page.total);
      bar?.increment(page.scanned);
    }
  } finally {
    bar?.stop();
  }
  if (out.isJson) out.json(messages);
  else if (messages.length === 0) out.say('No message was found.');
  else out.table(messages.map(messageRow), ['queue', 'state', 'id', 'message_id', 'error', 'payload']);
  if (page?.cursor) out.say(`There may be more than these ${limit}; see --limit.`);
  if (page?.unsearched_queues.length)
    printError(`You may not read these dead-letter queues: ${page.unsearched_queues.join(', ')}`);
}

async function tail(
  { api, out, vhost, flags }: Invocation<{ limit?: number }>,
  queue: string,
): Promise<void> {
  const response = await api.open(
    'GET',
    `${at`queues/${vhost}/${queue}/tail`}?truncate=${out.isJson ? WHOLE_BODY_BYTES : CELL_BODY_BYTES}`,
  );
  const columns = ['message_id', 'exchange', 'routing_key', 'payload'];
  let left = flags.limit ?? Infinity;
  out.heading(columns);
  // `console.log` would swallow the error of a closed pipe, and `tail | head` would never end.
  process.stdout.once('error', () => process.exit(0));
  for await (const line of createInterface({ input: response })) {
    const message = JSON.parse(line) as ShownMessage & { missed?: number; unreachable_nodes?: string[] };
    if (message.unreachable_nodes)
      printError(
        `Messages may be missing, as these nodes do not answer: ${message.unreachable_nodes.join(', ')}`,
      );
    else if (message.missed !== undefined)
      printError(`Messages that came too fast to be shown: ${message.missed}`);
    else if (out.isJson) out.json(message);
    else out.row(messageRow(message), columns);
    if (message.missed === undefined && --left <= 0) return void response.destroy();
  }
  throw new Failure(EXIT.unavailable, 'the queue is gone, or the broker has stopped');
}
