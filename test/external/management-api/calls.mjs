// The calls that both brokers get, in order. Each is `[method and path, body, options]`.
//
//   of          what the answer describes, as docs/http-api-gaps.md names it. Without it, values have to be equal too.
//   as          the user who asks, whose password is their name.
//   until       a field for which to wait, since RabbitMQ gathers its figures in the background.
//   statusOnly  the words are known to differ.
//   only        the fields to compare, where the rest is known to differ.

export const VHOST = 'com/pare';
const V = encodeURIComponent(VHOST);
const ALL = { configure: '.*', write: '.*', read: '.*' };
const POLICY = { pattern: '^orders', 'apply-to': 'queues', priority: 1 };
const MERGED = {
  only: ['policy', 'operator_policy', 'effective_policy_definition'],
  until: 'operator_policy',
};
const SAMPLES = 'lengths_age=60&lengths_incr=10&msg_rates_age=60&msg_rates_incr=10';

const publish = (key) => [
  `POST exchanges/${V}/events/publish`,
  { routing_key: key, properties: {}, payload: 'm', payload_encoding: 'string' },
];
const asAda = ([call, body]) => [call, body, { as: 'ada' }];
const bind = (key) => [`POST bindings/${V}/e/events/q/orders`, { routing_key: key }];

export const SET_UP = [
  [`PUT vhosts/${V}`, { description: 'Shop', tags: 'eu,live', default_queue_type: 'quorum', tracing: false }],
  ['PUT users/ada', { password: 'ada', tags: 'management' }],
  ['PUT users/bob', { password: 'bob', tags: ['policymaker'] }],
  [`PUT permissions/${V}/ada`, ALL],
  [`PUT permissions/${V}/bob`, ALL],
  [`PUT exchanges/${V}/events`, { type: 'topic', durable: true }],
  [
    `PUT policies/${V}/own`,
    { ...POLICY, definition: { 'max-length': 5, expires: 9e6, 'delivery-limit': -1 } },
  ],
  [`PUT operator-policies/${V}/cap`, { ...POLICY, definition: { 'max-length': 9 } }],
  [
    `PUT operator-policies/${V}/cap`,
    { ...POLICY, definition: { 'max-length': 9, expires: 8e6, 'delivery-limit': 7, 'message-ttl': 7e6 } },
  ],
  [`PUT queues/${V}/orders`, { durable: true }],
  [`PUT queues/${V}/orders`, { durable: true }],
  [`PUT queues/${V}/orders.old`, { durable: true, arguments: { 'x-queue-type': 'classic' } }],
  [`PUT queues/${V}/brief`, { durable: true, auto_delete: true }],
  [`PUT queues/${V}/log`, { durable: true, arguments: { 'x-queue-type': 'stream' } }],
  bind('order.#'),
];

/** These run while a client is connected, which publishes, gets and consumes. */
export const WITH_CLIENT = [
  [`GET queues/${V}/orders.old`, undefined, { of: 'queue', until: 'message_stats.ack' }],
  [`GET queues/${V}/orders`, undefined, { of: 'queue', until: 'messages' }],
  [`GET queues/${V}/log`, undefined, { of: 'queue' }],
  [`GET queues/${V}/mine`, undefined, { of: 'queue' }],
  [`GET queues/${V}?${SAMPLES}`, undefined, { of: 'queue' }],
  [`GET queues/${V}/orders.old?${SAMPLES}`, undefined, { of: 'queue' }],
  [`GET vhosts/${V}/connections`, undefined, { of: 'connection', until: '0.recv_oct' }],
  [`GET vhosts/${V}/channels`, undefined, { of: 'channel', until: '0.message_stats' }],
  [`GET consumers/${V}`, undefined, { of: 'consumer', until: '0.consumer_tag' }],
  [`GET exchanges/${V}/events`, undefined, { of: 'exchange' }],
  [`GET exchanges/${V}`, undefined, { of: 'exchange' }],
  [`GET vhosts/${V}?${SAMPLES}`, undefined, { of: 'vhost' }],
  [`GET overview?${SAMPLES}`, undefined, { of: 'overview' }],
  ['GET nodes', undefined, { of: 'node', until: '0.mem_used' }],
];

export const REST = [
  ['GET whoami', undefined, { of: 'whoami' }],
  ['GET users/ada', undefined, { of: 'user' }],
  ['GET version', undefined, { of: 'version' }],
  ['GET extensions', undefined, { only: [] }],
  ['GET feature-flags', undefined, { only: [] }],
  ['GET deprecated-features', undefined, { of: 'deprecated feature' }],
  ['GET deprecated-features/used', undefined, { only: [] }],
  ['GET deprecated-features', undefined, { as: 'ada', only: [] }],
  [`GET vhosts/${V}`, undefined, { only: ['name', 'description', 'tags', 'default_queue_type', 'metadata'] }],
  [`GET queues/${V}/orders`, undefined, { only: ['type', 'arguments'] }],
  [`GET queues/${V}/brief`, undefined, { only: ['type', 'arguments'] }],
  [`GET bindings/${V}/e/events/q/orders`],
  [`GET permissions/${V}/ada`],

  [`GET queues/${V}/orders`, undefined, MERGED],
  [`GET policies/${V}`],
  [`GET operator-policies/${V}`, undefined, { as: 'ada' }],
  [`GET operator-policies/${V}/cap`],
  [`GET parameters/operator_policy/${V}`],
  [`PUT operator-policies/${V}/cap`, { ...POLICY, definition: { 'max-length': 1 } }, { as: 'bob' }],
  [`PUT operator-policies/${V}/bad`, { ...POLICY, definition: { 'dead-letter-exchange': 'x' } }],
  [`PUT operator-policies/${V}/bad`, { ...POLICY, definition: { 'max-length': -1 } }],
  ['PUT operator-policies/missing/cap', { ...POLICY, definition: { 'max-length': 1 } }, { statusOnly: true }],
  [`PUT policies/${V}/bad`, { ...POLICY, definition: { 'ha-mode': 'all' } }],
  [`PUT policies/${V}/tuned`, { pattern: '^none$', definition: { 'max-in-memory-length': 0 } }],
  [`GET policies/${V}/tuned`],

  [`GET topic-permissions/${V}/ada`],
  [`PUT topic-permissions/${V}/ada`, { exchange: 'events', write: '^{username}\\.', read: '^order\\.' }],
  [`PUT topic-permissions/${V}/ada`, { exchange: 'amq.topic', write: '', read: '' }],
  [`PUT topic-permissions/${V}/ada`, { exchange: 'events', write: '(', read: '' }],
  [`PUT topic-permissions/${V}/ada`, { write: '', read: '' }],
  [`PUT topic-permissions/${V}/nobody`, { exchange: 'events', write: '', read: '' }],
  [`GET topic-permissions/${V}/ada`],
  ['GET topic-permissions'],
  ['GET topic-permissions', undefined, { as: 'bob' }],
  ['GET users/ada/topic-permissions'],
  ['GET users/nobody/topic-permissions'],
  [`GET vhosts/${V}/topic-permissions`],
  asAda(publish('ada.hello')),
  asAda(bind('order.placed')),
  asAda(bind('#')),

  ['PUT global-parameters/owner', { value: { team: 'shop', pagers: [1, 2] } }],
  ['PUT global-parameters/owner', { value: { team: 'shop' } }, { as: 'bob' }],
  ['PUT global-parameters/owner', { value: 1 }, { as: 'ada' }],
  ['PUT global-parameters/owner', {}],
  ['GET global-parameters/owner'],
  ['GET global-parameters', undefined, { only: [] }],
  ['PUT cluster-name', { name: 'shop-eu' }, { as: 'bob' }],
  ['PUT cluster-name', { name: 'shop-eu' }],
  ['GET cluster-name'],
  ['GET global-parameters/cluster_name'],
  ['GET overview?columns=cluster_name'],

  [`PUT vhost-limits/${V}/max-queues`, { value: 50 }],
  [`GET vhost-limits/${V}`],
  ['PUT user-limits/ada/max-channels', { value: 50 }],
  ['GET user-limits/ada'],
  ['PUT global-parameters/owner', { value: ['shop'] }],
  ['GET definitions', undefined, { of: 'definitions' }],
  [`GET definitions/${V}`, undefined, { of: 'definitions' }],

  [`GET queues/${V}?page=1&name=^ORDERS&use_regex=true&columns=name`],
  [`GET queues/${V}?page=1&name=ORDERS.&columns=name`],
  [`GET queues/${V}?page_size=1000&columns=name`],
  [`GET queues/${V}?page=1&page_size=1000`],
  [`GET queues/${V}?page=2&page_size=3&columns=name`],
  [`GET queues/${V}?page=9`],
  [`GET queues/${V}?lengths_age=6000&lengths_incr=1`],
  [
    `POST queues/${V}/orders.old/get`,
    { count: 1, ackmode: 'ack_requeue_true', encoding: 'auto' },
    { of: 'message' },
  ],
  ...['queues', 'exchanges', 'policies', 'operator-policies', 'permissions'].flatMap((kind) => [
    [`GET ${kind}/${V}/missing`],
    [`DELETE ${kind}/${V}/missing`],
  ]),
  ...['vhosts', 'users', 'global-parameters', 'connections', 'channels', 'queues'].map((kind) => [
    `GET ${kind}/missing`,
  ]),
  ...['alarms', 'local-alarms', 'virtual-hosts', 'node-is-quorum-critical', 'is-in-service'].map((check) => [
    `GET health/checks/${check}`,
    undefined,
    { only: ['status'] },
  ]),
];

export const DELETE_VHOST = [`DELETE vhosts/${V}`];

/** These run once each broker has imported the other's definitions. */
export const AFTER_SWAP = [
  [`GET vhosts/${V}`, undefined, { only: ['description', 'tags', 'default_queue_type'] }],
  [`GET queues/${V}?columns=name,type,durable,auto_delete`],
  [`GET queues/${V}/orders`, undefined, MERGED],
  [`GET bindings/${V}/e/events/q/orders`],
  ...['policies', 'operator-policies', 'vhost-limits'].map((kind) => [`GET ${kind}/${V}`]),
  [`GET topic-permissions/${V}/ada`],
];

export const TEAR_DOWN = [
  [`DELETE topic-permissions/${V}/ada/events`],
  [`GET topic-permissions/${V}/ada`],
  [`DELETE topic-permissions/${V}/ada`],
  [`DELETE topic-permissions/${V}/ada`],
  [`DELETE operator-policies/${V}/cap`],
  ['DELETE global-parameters/owner'],
  ['DELETE global-parameters/cluster_name'],
  [`POST vhosts/${V}/deletion/protection`],
  DELETE_VHOST,
  [`DELETE vhosts/${V}/deletion/protection`],
  DELETE_VHOST,
  ['POST users/bulk-delete', { users: ['ada', 'bob'] }],
];
