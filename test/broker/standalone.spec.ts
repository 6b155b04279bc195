import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { describe, expect, it } from '@jest/globals';
import { certificate } from '../management/certificates.js';
import { openChannel } from '../support/broker.js';
import { nestmq, spawnBroker } from '../support/broker-process.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';

describe('nestmq start', () => {
  it('keeps confirmed messages over a kill, and stops cleanly on SIGTERM and SIGINT', async () => {
    const dataDir = temporaryDirectory();
    for (const [signal, code] of [
      ['SIGKILL', null],
      ['SIGTERM', 0],
      ['SIGINT', 0],
    ] as const) {
      const broker = await spawnBroker(dataDir);
      expect(broker.output.stdout).toContain(dataDir);
      const channel = await openChannel(broker.url);
      await channel.assertQueue('orders');
      await channel.put('orders', signal);
      if (signal === 'SIGINT')
        expect(await channel.drain('orders')).toEqual(['SIGKILL', 'SIGTERM', 'SIGINT']);
      expect((await broker.stop(signal)).code).toBe(code);
    }
  });

  it('can be awaited before it has a port, and reloads its certificate on SIGHUP', async () => {
    const [dataDir, mount] = [temporaryDirectory(), temporaryDirectory()];
    const authority = certificate('authority');
    // Kubernetes writes a Secret to a new directory, and then turns one link to it.
    const mountSecret = (name: string) => {
      const { cert, key } = certificate(name, authority);
      mkdirSync(join(mount, name));
      writeFileSync(join(mount, name, 'tls.pem'), cert + key);
      symlinkSync(name, join(mount, '..next'));
      renameSync(join(mount, '..next'), join(mount, '..data'));
    };
    mountSecret('first');
    const pem = join(mount, 'tls.pem');
    symlinkSync('..data/tls.pem', pem);
    const awaited = nestmq(['await_startup', '--data-dir', dataDir]).exited;
    const inVain = nestmq(['await_startup', '--data-dir', mount, '--timeout', '1']).exited;
    const tls = ['--tls-port', '0', '--tls-cert', pem, '--tls-key', pem];
    const { child, output, url } = await spawnBroker(dataDir, ['--management-port', '0', ...tls]);
    expect(await awaited).toEqual({ code: 0, stdout: '', stderr: '' });
    expect(await inVain).toMatchObject({ code: 69, stderr: expect.stringContaining('gave up after 1 s') });

    const channel = await openChannel(url);
    child.kill('SIGHUP');
    await until(() => output.stdout.includes('The TLS files are unchanged.'));
    mountSecret('second');
    child.kill('SIGHUP');
    await until(() => output.stdout.includes('New connections use the changed TLS files.'));
    const port = Number(/amqps:\/\/127\.0\.0\.1:(\d+)/.exec(output.stdout)![1]);
    const socket = connect({ host: '127.0.0.1', port, ca: authority.cert });
    await once(socket, 'secureConnect');
    expect(socket.getPeerCertificate().subject.CN).toBe('second');
    socket.destroy();
    await channel.assertQueue('still-open');
  });

  async function refusal(flags: string[]) {
    const { code, stderr } = await nestmq(['start', '--management-port', 'off', '--port', '0', ...flags])
      .exited;
    expect(code).toBe(1);
    expect(stderr.trimEnd().split('\n')).toHaveLength(1);
    return stderr;
  }

  it('names a busy port', async () => {
    const squatter = createServer().listen(0, '127.0.0.1');
    await once(squatter, 'listening');
    onCleanup(() => squatter.close());
    const { port } = squatter.address() as AddressInfo;
    expect(await refusal(['--data-dir', temporaryDirectory(), '--port', String(port)])).toContain(
      `${port}: the port is in use`,
    );
  });

  it('names a data directory that is in use', async () => {
    const dataDir = temporaryDirectory();
    await spawnBroker(dataDir);
    expect(await refusal(['--data-dir', dataDir])).toContain(`${dataDir} is in use by another broker`);
  });

  it('names a data directory that cannot be written', async () => {
    const file = join(temporaryDirectory(), 'file');
    writeFileSync(file, '');
    expect(await refusal(['--data-dir', join(file, 'data')])).toMatch(
      /cannot use the data directory .*ENOTDIR/,
    );
  });

  it('names a bad setting', async () => {
    expect(await refusal(['--port', '70000'])).toContain(
      '--port, NESTMQ_PORT): expected a port from 0 to 65535',
    );
  });
});
