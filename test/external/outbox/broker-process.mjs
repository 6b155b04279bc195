import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from '../../../scripts/local-cluster/ports.mjs';

const CLI = join(import.meta.dirname, '../../../dist/src/cli/nestmq.js');

/** `nestmq start` on loopback and temporary data, which keeps its port over a kill. */
export class BrokerProcess {
  static async create() {
    const self = new BrokerProcess();
    self.dataDir = mkdtempSync(join(tmpdir(), 'nestmq-broker-'));
    self.port = await freePort();
    self.url = `amqp://guest:guest@127.0.0.1:${self.port}`;
    return self;
  }

  async start() {
    const flags = ['--port', this.port, '--management-port', 'off', '--data-dir', this.dataDir];
    this.child = spawn(process.execPath, [CLI, 'start', ...flags], { stdio: ['ignore', 'pipe', 'inherit'] });
    this.exited = once(this.child, 'exit');
    for await (const line of createInterface(this.child.stdout))
      if (line.includes('Listening on amqp')) return void setImmediate(() => this.child.stdout.resume());
    throw new Error('the broker did not start');
  }

  async kill() {
    this.child?.kill('SIGKILL');
    await this.exited;
  }

  async remove() {
    await this.kill();
    rmSync(this.dataDir, { recursive: true, force: true });
  }
}
