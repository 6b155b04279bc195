import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { createSecureContext, Server as TlsServer, type TlsOptions } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Clock } from './clock.js';
import { errorMessage } from './error-message.js';
import type { Log } from './log.js';

const REREAD_MS = 1000;

/** Paths of PEM files, and whether clients have to show a certificate. */
export interface TlsSettings {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
  readonly tlsClientCerts: 'none' | 'optional' | 'required';
}

interface PemFiles {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly ca: Buffer | undefined;
}

/**
 * The process's certificate, key and authorities. The files are read again when a connection needs them, at
 * most once a second, so a renewal needs neither a restart nor a signal.
 */
export class Certificates {
  private files: PemFiles | undefined = undefined;
  private readAtMs = -Infinity;
  private problem: string | undefined = undefined;

  constructor(
    private readonly settings: TlsSettings,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  get path(): string | undefined {
    return this.settings.tlsCert;
  }

  /** When the certificate expires, or infinity if nothing serves one. */
  get endsAtMs(): number {
    return this.files ? Date.parse(new X509Certificate(this.current().cert).validTo) : Infinity;
  }

  /** Throws if the files have never been usable. */
  options(): TlsOptions {
    const { tlsClientCerts } = this.settings;
    return {
      ...this.current(),
      requestCert: tlsClientCerts !== 'none',
      rejectUnauthorized: tlsClientCerts === 'required',
    };
  }

  /** Makes a server that uses TLS give each new connection the latest files. */
  keepCurrent(server: Server): void {
    if (!(server instanceof TlsServer)) return;
    let served: PemFiles | undefined;
    server.prependListener('connection', () => {
      const files = this.current();
      if (files !== served) server.setSecureContext((served = files));
    });
  }

  /** Reads the files now, and always logs what came of it, since an operator has asked. */
  reload(): void {
    if (!this.files) return this.log.log('No TLS files are in use, so there is nothing to reload.');
    const earlier = this.files;
    this.readAtMs = -Infinity;
    this.problem = undefined;
    if (this.current() === earlier && this.problem === undefined)
      this.log.log('The TLS files are unchanged.');
  }

  private current(): PemFiles {
    const nowMs = this.clock.monotonicMs();
    if (this.files && nowMs - this.readAtMs < REREAD_MS) return this.files;
    this.readAtMs = nowMs;
    try {
      const files = readFiles(this.settings);
      if (!isDeepStrictEqual(files, this.files)) this.adopt(files);
      this.problem = undefined;
    } catch (cause) {
      const problem = errorMessage(cause);
      if (!this.files) throw new Error(`cannot use the TLS certificate and key: ${problem}`, { cause });
      if (problem !== this.problem)
        this.log.warn(`The TLS files have changed and cannot be used, so the earlier ones stay: ${problem}`);
      this.problem = problem;
    }
    return this.files!;
  }

  private adopt(files: PemFiles): void {
    checkFiles(files);
    if (this.files) this.log.log('New connections use the changed TLS files.');
    this.files = files;
  }
}

function readFiles({ tlsCert, tlsKey, tlsCa }: TlsSettings): PemFiles {
  if (!tlsCert || !tlsKey) throw new Error('tlsCert and tlsKey are not set');
  return {
    cert: readFileSync(tlsCert),
    key: readFileSync(tlsKey),
    ca: tlsCa ? readFileSync(tlsCa) : undefined,
  };
}

/** A renewal may be caught halfway, and OpenSSL takes a key of another type, or a part of a file, in silence. */
function checkFiles(files: PemFiles): void {
  if (endsInBlock(files.cert)) throw new Error('tlsCert is cut short');
  if (files.ca && endsInBlock(files.ca)) throw new Error('tlsCa is cut short');
  createSecureContext(files);
  if (!new X509Certificate(files.cert).checkPrivateKey(createPrivateKey(files.key)))
    throw new Error('tlsKey is not the key of tlsCert');
  if (files.ca && !files.ca.includes('CERTIFICATE-----')) throw new Error('tlsCa holds no PEM certificate');
}

/** Says whether a PEM block begins after the last one that ends. Other text may stand around the blocks. */
function endsInBlock(pem: Buffer): boolean {
  const rest = pem
    .toString('latin1')
    .split(/-----END [A-Z\d ]+-----/)
    .at(-1)!;
  const lastLine = rest.slice(rest.lastIndexOf('\n') + 1);
  return rest.includes('-----BEGIN') || (lastLine !== '' && '-----BEGIN'.startsWith(lastLine));
}
