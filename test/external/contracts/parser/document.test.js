import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { DiagnosticSeverity, Parser } from '@asyncapi/parser';
import { createDocument } from '../dist/app.js';

let connections = 0;
const listener = createServer((socket) => (connections++, socket.destroy()));
await once(listener.listen(0, '127.0.0.1'), 'listening');
const { document, warnings } = await createDocument(listener.address().port);
listener.close();

const { document: parsed, diagnostics } = await new Parser().parse(JSON.stringify(document));
const operation = (id) => parsed.operations().get(id);
const payloadOf = (id) => operation(id).messages().all()[0].payload().json();

test('the parser has no error and no warning', () => {
  const findings = diagnostics.filter(({ severity }) => severity <= DiagnosticSeverity.Warning);
  assert.deepEqual(
    findings.map(({ message, path }) => `${path.join('.')}: ${message}`),
    [],
  );
  assert.match(parsed.version(), /^3\./);
});

test('it takes no broker, and shows no password', () => {
  assert.equal(connections, 0);
  assert.doesNotMatch(JSON.stringify(document), /secret/);
  assert.deepEqual(Object.keys(document.servers), ['default', 'default_2', 'eu']);
});

test('it has all that the app sends and handles', () => {
  const lines = parsed
    .operations()
    .all()
    .map((each) => `${each.action()} ${each.id()} ${each.channels().all()[0].address()}`);
  assert.deepEqual(
    lines.sort((a, b) => a.localeCompare(b, 'en')),
    [
      'receive Orders_archive order.{word2}',
      'receive Orders_audit order.{word2}',
      'receive Orders_audit_2 {words1}.failed.{words3}',
      'receive Orders_bill null',
      'receive Orders_created patterns',
      'receive Orders_foreign elsewhere',
      'receive Orders_index order.placed',
      'receive Orders_link node.{word2}',
      'receive Orders_nightly nightly',
      'receive Orders_odd null',
      'receive Orders_quote quotes.v2',
      'receive Orders_replay order.placed',
      'receive Orders_sum patterns',
      'send Checkout_place emails',
      'send Checkout_place_2 null',
      'send Checkout_place_3 order.placed',
      'send send_billing null',
      'send send_graph null',
      'send send_opaque opaque',
      'send send_quotes quotes.v2',
      'send send_reports reports',
    ],
  );
  assert.deepEqual(document.operations.Orders_index['x-nestmq'], {
    queue: 'search',
    tags: ['eu'],
    rate: { max: 5 },
  });
  assert.deepEqual(document.operations.Orders_replay['x-nestmq'], { queue: 'replay', stream: 'history' });
  assert.deepEqual(document.operations.Orders_nightly['x-nestmq'].schedule, { cron: '0 2 * * *' });
  assert.equal(document.channels.odd_name['x-address'], 'odd {name}?#/~');
  assert.deepEqual(document.channels.billing.servers, [{ $ref: '#/servers/eu' }]);
  assert.equal(document.channels.shop_order_placed.bindings.amqp.exchange.vhost, 'a/b');
});

test('a schema of zod is described by its input, with shared and recursive parts', () => {
  const { properties } = payloadOf('Orders_index');
  assert.equal(properties.count.type, 'string');
  assert.equal(properties.total.properties.cents.type, 'integer');
  assert.equal(properties.default.allOf[0].properties.cents.type, 'integer');
  assert.equal(properties.category.properties.children.items.properties.name.default, 'none');
  assert.equal(document.components.messages.order_placed.headers.properties['x-message-version'].const, 2);
});

test('so are those of valibot, with the reply, and of arktype', () => {
  const { properties } = payloadOf('Orders_quote');
  assert.equal(properties.thread.properties.replies.items.properties.text.type, 'string');
  for (const id of ['Orders_quote', 'send_quotes'])
    assert.equal(operation(id).reply().messages().all()[0].payload().type(), 'number');
  assert.equal(payloadOf('Orders_link').properties.next.properties.id.type, 'string');
});

test('a class is described by its rules', () => {
  const line = { $ref: '#/components/schemas/Line' };
  assert.deepEqual(document.components.schemas.Invoice, {
    type: 'object',
    properties: {
      to: { type: 'string', format: 'email' },
      state: { enum: ['open', 'paid'] },
      notes: { type: 'array', items: { type: 'string' } },
      lines: { type: 'array', items: line },
    },
    required: ['to', 'notes', 'lines'],
  });
  assert.deepEqual(document.components.schemas.Line.properties, {
    quantity: { type: 'integer', minimum: 1 },
    gift: { anyOf: [line, { type: 'null' }] },
  });
});

test('a schema that cannot be described is named in a warning', () => {
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /cannot describe the schema of "opaque".*toJsonSchema/);
});
