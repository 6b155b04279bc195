import type { Socket } from 'node:net';
import { type Certificate, type PeerCertificate, TLSSocket } from 'node:tls';

/** The two ends of a client's socket. */
export interface Endpoint {
  readonly name: string;
  readonly peerHost: string;
  readonly peerPort: number;
  readonly host: string;
  readonly port: number;
  readonly tls: boolean;
  /** The common name of a client certificate that our authority signed. */
  readonly certifiedName: string | undefined;
  /** @internal */
  readonly tlsSession?: TlsSession | undefined;
}

export interface TlsSession {
  readonly protocol: string | null;
  readonly cipher: string | undefined;
  /** That of the client, if our authority signed it. */
  readonly certificate?: { readonly subject: string; readonly issuer: string; readonly validity: string };
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export function endpointOf(socket: Socket): Endpoint {
  const {
    remoteAddress: peerHost = '',
    remotePort: peerPort = 0,
    localAddress: host = '',
    localPort: port = 0,
  } = socket;
  const tls = socket instanceof TLSSocket;
  const certificate = tls && socket.authorized ? socket.getPeerCertificate() : undefined;
  const commonName: unknown = certificate?.subject?.CN;
  const name = `${hostAndPort(peerHost, peerPort)} -> ${hostAndPort(host, port)}`;
  return {
    name,
    peerHost,
    peerPort,
    host,
    port,
    tls,
    certifiedName: typeof commonName === 'string' ? commonName : undefined,
    tlsSession: tls ? tlsSessionOf(socket, certificate) : undefined,
  };
}

function tlsSessionOf(socket: TLSSocket, certificate: PeerCertificate | undefined): TlsSession {
  const session = { protocol: socket.getProtocol(), cipher: socket.getCipher()?.standardName };
  if (!certificate?.subject) return session;
  const { subject, issuer, valid_from: from, valid_to: to } = certificate;
  const validity = [from, to].map((time) => new Date(time).toJSON()).join(' - ');
  return {
    ...session,
    certificate: { subject: distinguishedName(subject), issuer: distinguishedName(issuer), validity },
  };
}

/** The most specific part comes first, as in `CN=ada,O=Shop`. */
function distinguishedName(parts: Certificate | undefined): string {
  return Object.entries(parts ?? {})
    .flatMap(([key, values]) => [values].flat().map((value) => `${key}=${value}`))
    .toReversed()
    .join(',');
}

/** Where a client on this machine reaches a listener. */
export function urlOf({ protocol, host, port }: { protocol: string; host: string; port: number }): string {
  const reachable = host === '0.0.0.0' ? '127.0.0.1' : host === '::' ? '::1' : host;
  return `${protocol}://${hostAndPort(reachable, port)}`;
}
