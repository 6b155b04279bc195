import type { Clock } from '../../../common/clock.js';
import { atMost } from '../../../common/timers.js';
import {
  type LoginStore,
  MAX_LOGINS_PER_USER,
  MemoryLoginStore,
  type StoredLogin,
} from '../../auth/login-store.js';
import { fromPortable, type PortableUser, toPortable } from '../../auth/portable-user.js';
import { BrokerError } from '../../broker/broker-error.js';
import { CONNECTIONS } from '../database/connections.js';
import { type ConnectionPool, type Database, UNSYNCED } from '../database/database.js';

/** The console matters most while the database is away, so a request of a known login waits only this long. */
const RECHECK_WAIT_MS = 500;
const WAIT_MS = 2000;

const ADD = `
  WITH ended AS (
    DELETE FROM logins WHERE ends_at <= now()
      OR digest IN (SELECT digest FROM logins WHERE username = $2 ORDER BY ends_at DESC OFFSET $5)
  )
  INSERT INTO logins SELECT $1, $2, $3, now() + $4::float8 * interval '1 millisecond' WHERE ${UNSYNCED}`;
const FIND = `
  SELECT content, extract(epoch FROM ends_at - now())::float8 * 1000 AS "leftMs" FROM logins
  WHERE digest = $1 AND ends_at > now()`;
const REMOVE = `DELETE FROM logins WHERE digest = $1 AND ${UNSYNCED}`;

/** The console's logins, in the database. While that is away, a node honours those that it has seen. */
export class SharedLogins implements LoginStore {
  private readonly pool: ConnectionPool;
  private readonly seen: MemoryLoginStore;
  /** These were made while the database was away, and hold on this node only. */
  private readonly unshared = new WeakSet<StoredLogin>();

  constructor(
    /** It is the same on every node, and differs between clusters. */
    readonly clusterId: string,
    database: Database,
    private readonly clock: Clock,
  ) {
    this.pool = database.openPool(CONNECTIONS.logins, WAIT_MS);
    this.seen = new MemoryLoginStore(clock);
  }

  async add(digest: string, login: StoredLogin, lifetimeMs: number): Promise<void> {
    const { user, passwordHash } = login;
    const content = JSON.stringify({ user: toPortable(user), passwordHash });
    const values = [digest, Buffer.from(user.name), content, lifetimeMs, MAX_LOGINS_PER_USER - 1];
    if (!(await this.attempt(WAIT_MS, ADD, values))) this.unshared.add(login);
    await this.seen.add(digest, login, lifetimeMs);
  }

  async find(digest: string): Promise<StoredLogin | undefined> {
    const known = await this.seen.find(digest);
    const rows = await this.attempt<{ content: string; leftMs: number }>(
      known ? RECHECK_WAIT_MS : WAIT_MS,
      FIND,
      [digest],
    );
    if (!rows) return known;
    const [row] = rows;
    if (!row) {
      if (known && this.unshared.has(known)) return known;
      await this.seen.remove(digest);
      return undefined;
    }
    if (known) {
      this.unshared.delete(known);
      return known;
    }
    const { user, passwordHash } = JSON.parse(row.content) as { user: PortableUser; passwordHash?: string };
    const login = { user: fromPortable(user), passwordHash };
    await this.seen.add(digest, login, row.leftMs);
    return login;
  }

  async remove(digest: string): Promise<void> {
    const known = await this.seen.find(digest);
    await this.seen.remove(digest);
    if ((await this.attempt(WAIT_MS, REMOVE, [digest])) || (known && this.unshared.has(known))) return;
    throw new BrokerError(
      'RESOURCE_ERROR',
      "the cluster's database does not answer, so the login may still hold",
    );
  }

  close(): void {
    this.pool.close();
  }

  /** Resolves with `undefined` if the database is away, which the heartbeat reports. */
  private attempt<Row extends object>(
    limitMs: number,
    text: string,
    values: unknown[],
  ): Promise<Row[] | undefined> {
    return atMost(this.clock, limitMs, this.pool.query<Row>(text, values)).catch(() => undefined);
  }
}
