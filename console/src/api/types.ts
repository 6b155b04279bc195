/** The parts of the HTTP API's answers that the console reads. */

export type Fields = Record<string, unknown>;

export interface Paged<Item> {
  items: Item[];
  filtered_count: number;
  total_count: number;
}

export interface User {
  name: string;
  tags: string[];
}

export interface Vhost extends Depth {
  name: string;
  description: string;
  tags: string[];
  default_queue_type: string;
  protected_from_deletion: boolean;
  tracing: boolean;
  unreachable_queues: number;
  /** Whether the user has the right on any name there, and may set policies. */
  allowed: Record<'configure' | 'write' | 'read' | 'policies', boolean>;
}

export interface Permission {
  user: string;
  vhost: string;
  configure: string;
  write: string;
  read: string;
  look?: string;
}

export interface TopicPermission extends Pick<Permission, 'user' | 'vhost' | 'write' | 'read'> {
  exchange: string;
}

export interface Policy {
  vhost: string;
  name: string;
  pattern: string;
  'apply-to': string;
  priority: number;
  definition: Fields;
}

export interface Coverage {
  applies_to: number;
  shadowed: number;
  shadowed_by: string[];
}

export interface Warnings {
  warnings: string[];
}

export interface PolicyPreview extends Coverage, Warnings {
  released: number;
  messages_dropped: number;
  is_exact: boolean;
  unreachable_queues: number;
  items: Array<{
    kind: 'queue' | 'exchange';
    name: string;
    outcome: 'applies' | 'shadowed' | 'released';
    policy: string | null;
    previous_policy: string | null;
    messages_dropped: number;
    cause: string | null;
  }>;
}

export type Right = 'configure' | 'write' | 'read' | 'look';

export type PermissionPreview = Record<
  Right,
  { queues: number; exchanges: number; messages: number; names: string[] }
>;

export interface Depth {
  messages_ready?: number;
  messages_unacknowledged?: number;
  messages_delayed?: number;
  messages_retrying?: number;
}

export type Rates = Partial<Record<`${'publish' | 'deliver_get' | 'ack'}_details`, { rate: number }>>;

export interface Overview {
  alarms: Array<'memory' | 'disk' | 'database'>;
  alarm_reason: string | null;
  alarms_elsewhere: Array<{ node: string; resource: 'memory' | 'disk' }>;
  unreachable_nodes: string[];
  unreachable_queues: number;
  queue_totals: Depth;
  message_stats: Rates;
  object_totals: Record<'connections' | 'consumers' | 'queues', number>;
}

export interface BrokerNode {
  name: string;
  running: boolean;
  uptime?: number;
  mem_used?: number;
  mem_limit?: number;
  mem_alarm?: boolean;
  disk_free?: number;
  disk_free_limit?: number;
  disk_free_alarm?: boolean;
  database_alarm?: boolean;
  being_drained?: boolean;
}

export type Concern =
  | 'growing'
  | 'no_consumers'
  | 'dead_letters'
  | 'paused'
  | 'retrying'
  | 'unreachable'
  | 'messages_missed'
  | 'stream_replaced'
  | 'position_lost'
  | 'stream_unavailable'
  | 'copies_blocked';

export type Hold = `${'' | 'key-'}${'rate-limit' | 'max-active' | 'deferral'}`;

export interface Queue extends Depth {
  vhost: string;
  name: string;
  node: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  exclusive: boolean;
  arguments: Fields;
  policy?: string | null;
  operator_policy?: string | null;
  effective_policy_definition?: Fields;
  consumers?: number;
  message_stats?: Rates;
  state: string;
  paused: boolean;
  head_message_age_ms?: number;
  first_offset?: number;
  next_offset?: number;
  stream_bytes?: number;
  follows?: string;
  follow_offset?: number | null;
  messages_lag?: number;
  lag_age_ms?: number;
  messages_missed?: number;
  holds_dead_letters: boolean;
  held_by?: Hold;
  fair_keys?: number;
  schedules?: number;
  jobs?: Record<'unfinished' | 'completed' | 'failed' | 'cancelled', number>;
  attention: Concern[];
}

export type Allowed = Record<'configure' | 'write' | 'read' | 'look' | 'publish', boolean>;

export interface QueueDetails extends Queue {
  consumer_details: Consumer[];
  dead_letter_queues: string[];
  allowed: Allowed;
}

export interface Exchange {
  vhost: string;
  name: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Fields;
  policy?: string | null;
  alternate_exchange?: string;
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: 'queue' | 'exchange';
  routing_key: string;
  arguments: Fields;
  properties_key: string;
}

export interface Route {
  exchanges: string[];
  bindings: Binding[];
  alternates: Array<{ source: string; destination: string }>;
  queues: string[];
}

export interface Connection {
  name: string;
  vhost: string;
  user: string;
  node: string;
  protocol: string;
  state: string;
  ssl: boolean;
  channels: number;
  messages_unacknowledged?: number;
  timeout?: number;
  connected_at: number;
  client_properties?: Fields;
}

export interface Channel {
  name: string;
  vhost: string;
  user: string;
  number: number;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  user_provided_name?: string;
  connection_details: { name: string };
}

export interface Consumer {
  consumer_tag: string;
  queue: { vhost: string; name: string };
  channel_details: { name?: string; connection_name?: string; user_provided_name?: string };
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  arguments: Fields;
}

export type MessageState = 'ready' | 'unacked' | 'delayed' | 'retrying';

export interface Message {
  id: number;
  /** Only a stream's messages have one. */
  offset?: number;
  state: MessageState;
  exchange: string;
  routing_key: string;
  properties: Fields & { message_id?: string; headers?: Fields };
  payload: string;
  payload_encoding: 'string' | 'base64';
  payload_bytes: number;
  truncated: boolean;
  enqueued_at: number;
  due_at: number | null;
  delivery_count: number;
  error: string | null;
  original_queue: string | null;
}

export interface MessagePage {
  items: Message[];
  next_after: number | null;
}

export interface ErrorGroups {
  groups: Array<{ error: string; count: number }>;
  scanned: number;
  complete: boolean;
}

export interface Outcome {
  done: number;
  skipped: number;
}

type Measure =
  'ready' | 'unacked' | 'delayed' | 'retrying' | `${'publish' | 'deliver' | 'ack' | 'dead_letter'}_rate`;
export type Sample = Record<'at' | 'lag' | Measure, number>;

export interface Timeline {
  oldest_at: number | null;
  newest_at: number | null;
  interval_ms: number | null;
  intervals: Array<{ at: number; offset: number; messages: number }>;
}

export interface SeekResult {
  offset: number;
  discarded: number;
}

export interface SeekPreview extends SeekResult {
  stored_at: number | null;
  replayed: number;
  skipped: number;
  is_exact: boolean;
}

export interface TraceEvent {
  at: number;
  step: string;
  message_id: string | null;
  key: string | null;
  queue: string | null;
  detail: string | null;
  exchange?: string;
  routing_key?: string;
  user?: string;
  routed_to?: string[];
}
