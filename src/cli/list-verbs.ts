import type { Command } from 'commander';
import { at } from './api.js';
import { EXIT, Failure } from './failure.js';
import type { Row } from './output.js';
import { addVerb } from './verb.js';

interface List {
  /** The name of the verb, without its prefix `list_`. */
  readonly things: string;
  readonly path: string | ((vhost: string) => string);
  readonly shown: string;
  readonly others?: string;
  /** Adds the columns that `rabbitmqctl` names otherwise than the API. */
  readonly renamed?: (item: Row) => Row;
}

const field = (parent: unknown, name: string): unknown => (parent as Row)[name];

const LISTS: readonly List[] = [
  {
    things: 'queues',
    path: (vhost) => at`queues/${vhost}`,
    shown: 'name messages',
    others:
      'messages_ready messages_unacknowledged messages_delayed messages_retrying message_bytes_ready head_message_age_ms ' +
      'first_offset next_offset stream_bytes ' +
      'follows follow_offset messages_lag lag_age_ms messages_missed attention ' +
      'consumers type durable auto_delete exclusive arguments policy operator_policy effective_policy_definition state paused held_by fair_keys fair_keys_held node leader storage',
    renamed: (item) => ({
      leader: item.node,
      // The API names the storage only in a cluster, where there is a choice.
      storage: item.storage ?? (item.durable && !item.exclusive ? 'local' : 'transient'),
    }),
  },
  {
    things: 'exchanges',
    path: (vhost) => at`exchanges/${vhost}`,
    shown: 'name type',
    others: 'durable auto_delete internal arguments policy',
  },
  {
    things: 'bindings',
    path: (vhost) => at`bindings/${vhost}`,
    shown: 'source_name source_kind destination_name destination_kind routing_key arguments',
    renamed: (item) => ({
      source_name: item.source,
      source_kind: 'exchange',
      destination_name: item.destination,
      destination_kind: item.destination_type,
    }),
  },
  {
    things: 'connections',
    path: 'connections',
    shown: 'user peer_host peer_port state',
    others:
      'name vhost host port protocol ssl auth_mechanism channels timeout frame_max channel_max client_properties connected_at recv_oct send_oct node',
  },
  {
    things: 'channels',
    path: 'channels',
    shown: 'name user consumer_count messages_unacknowledged',
    others:
      'pid connection number vhost state confirm transactional prefetch_count global_prefetch_count messages_unconfirmed node',
    renamed: (item) => ({ pid: item.name, connection: field(item.connection_details, 'name') }),
  },
  {
    things: 'consumers',
    path: (vhost) => at`consumers/${vhost}`,
    shown: 'queue_name channel_pid consumer_tag ack_required prefetch_count active arguments',
    others: 'activity_status exclusive',
    renamed: (item) => ({
      queue_name: field(item.queue, 'name'),
      channel_pid: field(item.channel_details, 'name'),
    }),
  },
  {
    things: 'vhosts',
    path: 'vhosts',
    shown: 'name',
    others: 'description tags tracing default_queue_type protected_from_deletion messages',
  },
  {
    things: 'users',
    path: 'users',
    shown: 'user tags',
    others: 'limits hashing_algorithm',
    renamed: (item) => ({ user: item.name }),
  },
  {
    things: 'permissions',
    path: (vhost) => at`vhosts/${vhost}/permissions`,
    shown: 'user configure write read',
    others: 'look',
  },
  {
    things: 'policies',
    path: (vhost) => at`policies/${vhost}`,
    shown: 'vhost name pattern apply-to definition priority',
  },
  {
    things: 'operator_policies',
    path: (vhost) => at`operator-policies/${vhost}`,
    shown: 'vhost name pattern apply-to definition priority',
  },
  {
    things: 'topic_permissions',
    path: (vhost) => at`vhosts/${vhost}/topic-permissions`,
    shown: 'user exchange write read',
  },
  { things: 'global_parameters', path: 'global-parameters', shown: 'name value' },
  {
    things: 'vhost_limits',
    path: (vhost) => at`vhost-limits/${vhost}`,
    shown: 'vhost limits',
    renamed: (item) => ({ limits: item.value }),
  },
  {
    things: 'user_limits',
    path: 'user-limits',
    shown: 'user limits',
    renamed: (item) => ({ limits: item.value }),
  },
];

export function addListVerbs(program: Command): void {
  for (const { things, path, shown, others, renamed } of LISTS) {
    const known = [shown, others ?? []].flat().join(' ').split(' ');
    addVerb(program, {
      usage: `list_${things} [columns...]`,
      summary: `list ${things.replace('_', ' ')}`,
      examples: ['', `${known.slice(0, 4).join(' ')} --formatter json\n\nColumns: ${known.join(', ')}`],
      run: async ({ api, out, vhost }, given: string[]) => {
        const columns = (given.length > 0 ? given.join(' ') : shown).split(/[ ,]+/).filter(Boolean);
        const unknown = columns.filter((column) => !known.includes(column));
        if (unknown.length > 0)
          throw new Failure(
            EXIT.usage,
            `unknown column ${unknown.join(', ')}; there are ${known.join(', ')}`,
          );
        const items = await api.get<Row[]>(typeof path === 'string' ? path : path(vhost));
        out.say(
          `Listing ${things.replace('_', ' ')}${typeof path === 'string' ? '' : ` for vhost ${vhost}`} ...`,
        );
        const rows = items.map((item): Row => ({ ...item, ...renamed?.(item) }));
        if (!out.isJson)
          for (const row of rows) if (Array.isArray(row.tags)) row.tags = `[${row.tags.join(', ')}]`;
        out.table(rows, columns);
      },
    });
  }
  addVerb(program, {
    usage: 'list_user_topic_permissions <user>',
    summary: "list a user's topic permissions in all virtual hosts",
    examples: ['sensor'],
    run: async ({ api, out }, user: string) => {
      const rows = await api.get<Row[]>(at`users/${user}/topic-permissions`);
      out.say(`Listing topic permissions for user "${user}" ...`);
      out.table(rows, ['vhost', 'exchange', 'write', 'read']);
    },
  });
  addVerb(program, {
    usage: 'list_user_permissions <user>',
    summary: "list a user's permissions in all virtual hosts",
    examples: ['shop'],
    run: async ({ api, out }, user: string) => {
      const rows = await api.get<Row[]>(at`users/${user}/permissions`);
      out.say(`Listing permissions for user "${user}" ...`);
      out.table(rows, [
        'vhost',
        'configure',
        'write',
        'read',
        ...(rows.some(({ look }) => look) ? ['look'] : []),
      ]);
    },
  });
}
