import { readFile, stat } from 'node:fs/promises';
import { connect, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectSecurely } from 'node:tls';
import { MIB } from '../../broker/limits.js';
import { quote } from '../../broker/quote.js';
import type { AmqpUri } from './amqp-uri.js';

const MAX_CERTIFICATE_BYTES = 4 * MIB;

/** Resolves with a socket that may still be connecting. */
export async function openSocket({ tls, host, port, options }: AmqpUri): Promise<Duplex> {
  if (!tls) return connect({ host, port, noDelay: true });
  const name = options.server_name_indication ?? host;
  return connectSecurely({
    host,
    port,
    servername: isIP(name) || name === 'disable' ? undefined : name,
    rejectUnauthorized: options.verify === 'verify_peer',
    ca: await readCertificate(options.cacertfile),
    cert: await readCertificate(options.certfile),
    key: await readCertificate(options.keyfile),
  }).setNoDelay();
}

async function readCertificate(path: string | undefined): Promise<Buffer | undefined> {
  if (path === undefined) return undefined;
  const file = await stat(path);
  if (!file.isFile() || file.size > MAX_CERTIFICATE_BYTES)
    throw new Error(`${quote(path)} is not a file of at most ${MAX_CERTIFICATE_BYTES} bytes`);
  return readFile(path);
}
