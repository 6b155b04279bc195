import { BoundedPattern } from '../broker/patterns/bounded-pattern.js';
import type { TopicAction } from '../broker/ports/access-control.js';
import { checkName } from '../broker/topology/names.js';
import { PermissionPattern } from './permission-pattern.js';
import type { TopicPermissionRecord } from './user-store.js';

const CLIENT_ID = '{client_id}';
/** There may be a pattern for each of very many MQTT clients, and each of those uses few topics. */
const CACHED_KEYS_OF_CLIENT = 32;

/** Throws `PRECONDITION_FAILED`, naming the fault. */
export function checkTopicPermission(record: TopicPermissionRecord): void {
  checkName('exchange name', record.exchange);
  for (const source of [record.write, record.read]) BoundedPattern.checked(expand(source, record, CLIENT_ID));
}

/** A variable stands for its very text, so a name such as `.*` opens nothing. An empty pattern allows only the empty key. */
function expand(source: string, { username, vhost }: TopicPermissionRecord, clientId: string): string {
  const values: Record<string, string> = { username, vhost, client_id: clientId };
  return (source || '^$').replace(/\{(username|vhost|client_id)\}/g, (_, name: string) =>
    values[name]!.replace(/[ -/:-@[-^`{-~]/g, '\\$&'),
  );
}

/** The routing keys that one user may use on one exchange. */
export class TopicPermission {
  private readonly shared: Partial<Record<TopicAction, PermissionPattern>> = {};

  constructor(readonly record: TopicPermissionRecord) {}

  /** Connections share a pattern, and its cache, unless it depends on the client's id. */
  patternFor(action: TopicAction, clientId: string | undefined): PermissionPattern {
    const source = this.record[action];
    const compile = (id: string): BoundedPattern => new BoundedPattern(expand(source, this.record, id));
    if (clientId !== undefined && source.includes(CLIENT_ID))
      return new PermissionPattern(compile(clientId), CACHED_KEYS_OF_CLIENT);
    return (this.shared[action] ??= new PermissionPattern(compile(CLIENT_ID)));
  }
}

/** All topic permissions, by user, virtual host and exchange. */
export class TopicPermissions {
  private readonly byUser = new Map<string, Map<string, Map<string, TopicPermission>>>();

  /** Those of one user in one virtual host, by exchange. */
  of(username: string, vhost: string): ReadonlyMap<string, TopicPermission> | undefined {
    return this.byUser.get(username)?.get(vhost);
  }

  *records(): Generator<TopicPermissionRecord> {
    for (const byVhost of this.byUser.values())
      for (const byExchange of byVhost.values()) for (const { record } of byExchange.values()) yield record;
  }

  put(record: TopicPermissionRecord): void {
    const byVhost = this.byUser.get(record.username) ?? new Map<string, Map<string, TopicPermission>>();
    const byExchange = byVhost.get(record.vhost) ?? new Map<string, TopicPermission>();
    byExchange.set(record.exchange, new TopicPermission(record));
    this.byUser.set(record.username, byVhost.set(record.vhost, byExchange));
  }

  remove({ username, vhost, exchange }: TopicPermissionRecord): void {
    this.byUser.get(username)?.get(vhost)?.delete(exchange);
  }

  forgetUser(username: string): void {
    this.byUser.delete(username);
  }

  forgetVhost(vhost: string): void {
    for (const byVhost of this.byUser.values()) byVhost.delete(vhost);
  }

  clear(): void {
    this.byUser.clear();
  }
}
