import type { Duplex } from 'node:stream';
import { SetMetadata } from '@nestjs/common';
import type { FieldTable } from '../../codec/field-table.js';
import type { BrokerClient, SharedDelivery } from '../broker/api/broker-client.js';
import type { Acceptance, BrokerMessage } from '../broker/api/types.js';
import type { BrokerEvent } from '../broker/hooks.js';
import type { Endpoint } from '../../common/endpoint.js';
import type { User } from '../broker/ports/access-control.js';
import type { Connection } from '../broker/sessions/connection.js';
import type { ConnectionFacts, ConnectionPeer } from '../broker/sessions/connection-peer.js';
import type { Log } from '../../common/log.js';
import type { SharedStore } from '../broker/ports/shared-store.js';

export const PLUGIN_NAME = 'nestmq:plugin';

/** Marks a provider that implements `MqPlugin`. The broker finds it in any module of the app. */
export function BrokerPlugin(name: string): ClassDecorator {
  return SetMetadata(PLUGIN_NAME, name);
}

export interface MqPlugin {
  /** Called once, before the broker opens. What a hook throws fails that one operation, and is logged. */
  register(host: PluginHost): void | Promise<void>;
}

export interface PluginHost {
  /** The name must start with `x-`. */
  addExchangeType(name: string, type: PluginExchangeType): void;
  /** Asked about the user names that the broker does not know. `undefined` refuses. */
  addAuthenticationBackend(
    backend: (login: PluginLogin) => Promise<PluginUser | undefined> | PluginUser | undefined,
  ): void;
  /** Sees every client's publish before routing. It returns what to change, or throws `BrokerError` to refuse. */
  addPublishInterceptor(interceptor: PublishInterceptor): void;
  addListener(listener: ProtocolListener): void;
  observe(observer: (event: BrokerEvent) => unknown): void;
  /** Called at every start, when the queues are open and the ports are not yet. A throw stops the start. */
  onStart(start: (broker: RunningBroker) => void | Promise<void>): void;
}

/** What a plugin may do on its own account, until the broker stops. No permission is checked. */
export interface RunningBroker {
  readonly stopping: boolean;
  connect(vhost: string): BrokerClient;
  /** @internal A client whose publishes the interceptors see as those of this user. */
  connectAs(vhost: string, user: string): BrokerClient;
  /** Creates the store if it is missing. Open each one once. */
  openStore(vhost: string, name: string): Promise<PluginStore>;
  /** @internal Opens the same store as `openStore`, with the methods that share work between nodes. */
  openSharedStore(vhost: string, name: string): Promise<SharedStore>;
  /** @internal The listener is called when a node has left the cluster. */
  onVacancy(listener: () => unknown): void;
  /** @internal Runs `second` unless `first` is refused. No crash keeps the changes of `second` without those of `first`. */
  inOrder(first: () => Acceptance, second: () => Acceptance): Acceptance;
  vhostsWithStore(name: string): string[];
  /** Puts a message into one queue as it is, past exchanges and interceptors. */
  enqueue(vhost: string, queue: string, message: BrokerMessage): void;
  /** A crash keeps all or none of the offers, acks and changes to stores that `work` makes, except in a cluster. */
  atomically<Result>(work: () => Result): Result;
  /** Resolves once everything so far is on disk, with `false` if the disk failed. */
  synced(): Promise<boolean>;
  /** Milliseconds since 1970, on the clock that `TestBroker` moves. */
  nowMs(): number;
  /** Runs `callback` at that time, unless the broker has stopped. Returns the function that cancels it. */
  at(timeMs: number, callback: () => unknown): () => void;
  warn(text: string): void;
}

/** A durable map of up to 512 MiB, read from memory. A change can be read at once, and soon on other nodes. */
export interface PluginStore {
  keys(): Iterable<string>;
  get(key: string): FieldTable | undefined;
  set(key: string, value: FieldTable): Acceptance;
  delete(key: string): Acceptance;
}

export interface PluginBinding {
  readonly routingKey: string;
  readonly arguments: FieldTable;
  /** The name of the queue or exchange that it leads to. */
  readonly destination: string;
}

export interface PluginExchangeType {
  /** Both checks throw `BrokerError` to refuse a declaration. */
  checkExchange?(exchangeArguments: FieldTable): void;
  checkBinding?(binding: PluginBinding, exchangeArguments: FieldTable): void;
  /** Picks the bindings that a message follows. The list is the same array until a binding changes. */
  route(
    message: BrokerMessage,
    bindings: readonly PluginBinding[],
    exchangeArguments: FieldTable,
  ): Iterable<PluginBinding>;
}

export interface PluginLogin {
  readonly username: string;
  /** Absent when a client certificate has proved the name. */
  readonly password: string | undefined;
  readonly remoteAddress: string;
}

export interface PluginUser {
  readonly tags?: readonly string[];
  /** Regular expressions, for each virtual host that the user may enter. */
  readonly permissions: Readonly<Record<string, { configure: string; write: string; read: string }>>;
}

/** A property or header that is present but `undefined` is removed; the others stay as they are. */
export type PublishInterceptor = (
  message: BrokerMessage,
  origin: { readonly vhost: string; readonly user: string },
) => Partial<Pick<BrokerMessage, 'properties' | 'body'>> | undefined | void;

export interface ProtocolListener {
  /** Names it in logs and in lists of connections. */
  readonly protocol: string;
  readonly port: number;
  /** Serves TLS, with the broker's certificate. */
  readonly tls?: boolean;
  /** Takes WebSockets with one of these subprotocols, from the pages in `wsOrigins`, in place of TCP. */
  readonly webSocketProtocols?: readonly string[];
  /** A socket that has not logged in after ten seconds is closed. */
  accept(socket: Duplex, gateway: Gateway): unknown;
}

/** Logs the client of one socket in to the broker. */
export interface Gateway {
  /** The common name of a verified client certificate. */
  readonly certifiedName: string | undefined;
  readonly maxMessageBytes: number;
  /** Rejects with `BrokerError`. The client is closed when the socket is. */
  logIn(request: GatewayLogin): Promise<BrokerClient>;
  /** Logs a line that names the connection. */
  warn(text: string): void;
  /** @internal */
  readonly endpoint: Endpoint;
  /** @internal */
  readonly log: Log;
  /** @internal Where clients reach the nodes of the cluster, if there is one. */
  readonly nodeAddresses: string[] | undefined;
  /** @internal The name that an operator has given the broker or cluster. */
  readonly clusterName: string | undefined;
  /** @internal The first half of `logIn`. Without a password, the client certificate has proved the name. */
  authenticate(username: string, password: string | undefined): Promise<User>;
  /** @internal Calls `open`, which is to `connect`, unless the clients of all nodes have reached a limit. */
  admit(user: User, vhost: string, open: () => void): void | Promise<void>;
  /** @internal The second half of `logIn`, for a protocol that opens its own sessions. */
  connect(user: User, vhost: string, peer: GatewayPeer): Connection;
}

/** @internal The gateway adds the addresses of the socket to the facts. */
export type GatewayPeer = Omit<ConnectionPeer, 'facts'> & { readonly facts: Omit<ConnectionFacts, 'name'> };

export interface GatewayLogin {
  /** Without a name, the client certificate logs in. */
  readonly username?: string;
  readonly password?: string;
  /** @default '/' */
  readonly vhost?: string;
  /** Shown to operators, such as `MQTT 5.0`. */
  readonly protocol?: string;
  readonly clientProperties?: FieldTable;
  /** @internal What `{client_id}` stands for in a topic permission. */
  readonly clientId?: string;
  readonly heartbeatSeconds?: number;
  /** After `false`, deliveries wait for `BrokerClient.resume`. @default the socket needs no drain */
  ready?(): boolean;
  /** The broker ends the connection. The protocol may say why; the socket is then closed. */
  evicted?(reason: string): void;
  /** @internal */
  readonly shared?: SharedDelivery;
}
