import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import mysql from 'mysql2/promise';
import { freePort } from '../../../scripts/local-cluster/ports.mjs';
import { until } from './app.mjs';

/** A throwaway MariaDB on loopback, with its own defaults: Latin-1, a collation that ignores case, repeatable reads. */
export class LocalMariaDb {
  static async start() {
    const self = new LocalMariaDb();
    self.root = mkdtempSync(join(tmpdir(), 'nestmq-mariadb-'));
    self.port = await freePort();
    const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
    // A server that starts deletes every temporary table in its tmpdir, so two servers must not share one.
    const folders = [`--datadir=${self.root}/data`, `--tmpdir=${self.root}`];
    const common = ['--no-defaults', ...folders, `--user=${userInfo().username}`];
    const quick = ['--innodb-log-file-size=16M', '--innodb-flush-log-at-trx-commit=0'];
    const login = ['--auth-root-authentication-method=normal', '--skip-test-db', '--skip-name-resolve'];
    await promisify(execFile)('mariadb-install-db', [...common, ...quick, ...login], { env });
    const address = ['--bind-address=127.0.0.1', `--port=${self.port}`, `--socket=${self.root}/socket`];
    self.server = spawn('mariadbd', [...common, ...quick, ...address], { env, stdio: 'ignore' });
    await until(() => self.query('SELECT 1'), 60_000);
    return self;
  }

  url(database = '') {
    return `mysql://root@127.0.0.1:${this.port}/${database}`;
  }

  async query(sql) {
    const connection = await mysql.createConnection(this.url());
    return (await connection.query(sql).finally(() => connection.end()))[0];
  }

  async stop() {
    this.server.kill('SIGKILL');
    await once(this.server, 'exit');
    rmSync(this.root, { recursive: true, force: true });
  }
}
