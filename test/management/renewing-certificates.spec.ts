import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { expect, test } from '@jest/globals';
import { connect as connectAmqp } from 'amqplib';
import { startBroker } from '../support/broker.js';
import { certificate, tlsFiles } from './certificates.js';

test('serves renewed files on every port, and keeps the earlier ones while they do not fit', async () => {
  const { authority, settings } = tlsFiles();
  const ports = { tlsPort: 0, mqttTlsPort: 0, managementPort: 0, httpTls: true };
  const { portOf, clock, logs } = await startBroker({ ...settings, ...ports });
  const served = async () => {
    clock.skip(1000);
    const names = ['amqps', 'mqtts', 'https'].map(async (protocol) => {
      const socket = connect({ host: '127.0.0.1', port: portOf(protocol), ca: authority.cert });
      await once(socket, 'secureConnect');
      const { CN } = socket.getPeerCertificate().subject;
      socket.destroy();
      return CN;
    });
    return [...new Set(await Promise.all(names))];
  };
  const earlier = await connectAmqp(`amqps://127.0.0.1:${portOf('amqps')}`, { ca: authority.cert });

  const renewed = certificate('renewed', authority);
  writeFileSync(settings.tlsCert, renewed.cert);
  expect([await served(), await served()]).toEqual([['broker'], ['broker']]);
  expect(logs.filter((line) => line.includes('the earlier ones stay'))).toHaveLength(1);

  writeFileSync(settings.tlsKey, renewed.key);
  writeFileSync(settings.tlsCa, '');
  expect(await served()).toEqual(['broker']);
  expect(logs).toContainEqual(expect.stringContaining('tlsCa holds no PEM certificate'));

  for (const length of [3, 100, authority.cert.length - 3]) {
    writeFileSync(settings.tlsCa, authority.cert + authority.cert.slice(0, length));
    expect(await served()).toEqual(['broker']);
  }
  expect(logs).toContainEqual(expect.stringContaining('tlsCa is cut short'));

  const asOnWindows = `\ufeff${authority.cert}# The end - of the bundle`.replaceAll('\n', '\r\n');
  writeFileSync(settings.tlsCa, asOnWindows);
  expect(await served()).toEqual(['renewed']);
  await earlier.createChannel();
  await earlier.close();
});
