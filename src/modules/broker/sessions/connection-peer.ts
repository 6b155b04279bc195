import type { FieldTable } from '../../../codec/field-table.js';
import type { TlsSession } from '../../../common/endpoint.js';
import type { BrokerError } from '../broker-error.js';

/** What a transport knows about a connection. Operators see it in the console. */
export interface ConnectionFacts {
  /** Such as `127.0.0.1:50000 -> 127.0.0.1:5672`. */
  readonly name: string;
  readonly protocol: string;
  readonly peerHost?: string;
  readonly peerPort?: number;
  readonly host?: string;
  readonly port?: number;
  readonly tls?: boolean;
  readonly tlsSession?: TlsSession | undefined;
  readonly authMechanism?: string;
  readonly heartbeatSeconds?: number;
  readonly frameMax?: number;
  readonly channelMax?: number;
  readonly clientProperties?: FieldTable;
  /** An MQTT client's id. */
  readonly clientId?: string;
}

/** The transport's side of a connection. */
export interface ConnectionPeer {
  readonly facts: ConnectionFacts;
  /** Set for the embedding app, a plugin or an HTTP request. No list shows such a connection, and no limit counts it. */
  readonly unlisted?: boolean;
  /** Called with the reason when an alarm holds its publishes, and with `undefined` when they go on. */
  blocked?(reason: string | undefined): void;
  /** The broker ends the connection. The transport tells the client, and calls `Connection.close`. */
  evict(reason: BrokerError): void;
  traffic?(): { readonly bytesIn: number; readonly bytesOut: number };
}
