import { hostname } from 'node:os';
import { ByteReader } from '../../../codec/byte-reader.js';
import { type FieldTable, isFieldTable, readFields } from '../../../codec/field-table.js';
import { VERSION } from '../../../version.js';
import { MOVES_CAPABILITY } from '../../broker/message/moved-message.js';
import type { Login, User } from '../../broker/ports/access-control.js';
import { quote } from '../../broker/quote.js';
import type { Connection } from '../../broker/sessions/connection.js';
import type { ConnectionFacts } from '../../broker/sessions/connection-peer.js';
import type { Gateway, GatewayPeer } from '../../plugins/plugin.js';
import { AmqpError } from './amqp-error.js';
import type { FrameWriter } from './frame-writer.js';
import { MAX_FRAME_BYTES, MIN_FRAME_BYTES } from './frames.js';
import type { Arguments, Method } from './methods.js';

const MAX_CHANNELS = 2047;
const HEARTBEAT_SECONDS = 60;
const CAPABILITIES = [
  'publisher_confirms',
  'exchange_exchange_bindings',
  'basic.nack',
  'consumer_cancel_notify',
  'connection.blocked',
  'consumer_priorities',
  'authentication_failure_close',
  'per_consumer_qos',
  'direct_reply_to',
  'nestmq.extensions',
  'nestmq.jobs',
  'nestmq.long-jobs',
  'nestmq.limits',
  'nestmq.operations',
  'nestmq.consumer-groups',
  MOVES_CAPABILITY,
];

/** AMQP opens its own sessions, so it needs no `BrokerClient`. */
export type AmqpGateway = Omit<Gateway, 'logIn' | 'warn'>;

export type Tuning = Required<Pick<ConnectionFacts, 'channelMax' | 'frameMax' | 'heartbeatSeconds'>>;

/** Leads a client from `connection.start` to `connection.open` (section 2.2.4). */
export class Handshake {
  expects: 'connection.start-ok' | 'connection.tune-ok' | 'connection.open' = 'connection.start-ok';
  tuning: Tuning = { channelMax: MAX_CHANNELS, frameMax: MAX_FRAME_BYTES, heartbeatSeconds: 0 };
  private clientProperties: FieldTable = {};
  private authMechanism = '';
  private user: User | undefined = undefined;

  constructor(
    private readonly gateway: AmqpGateway,
    private readonly writer: FrameWriter,
  ) {}

  clientCan(capability: string): boolean {
    const { capabilities } = this.clientProperties;
    return isFieldTable(capabilities) && capabilities[capability] === true;
  }

  start(): void {
    const properties = {
      capabilities: Object.fromEntries(CAPABILITIES.map((name) => [name, true])),
      cluster_name: this.gateway.clusterName ?? `nestmq@${hostname()}`,
      platform: `Node.js ${process.versions.node}`,
      // Clients choose their behaviour by these two: Celery, for one, asks for another kind of prefetch.
      product: 'RabbitMQ',
      version: '4.2.0',
      information: `This is NestMQ ${VERSION}, which speaks AMQP 0-9-1 as RabbitMQ 4.2 does.`,
      'nestmq.version': VERSION,
      'nestmq.nodes': this.gateway.nodeAddresses,
      'nestmq.max-message-bytes': this.gateway.maxMessageBytes,
    };
    const mechanisms = Buffer.from(
      `PLAIN AMQPLAIN${this.gateway.certifiedName === undefined ? '' : ' EXTERNAL'}`,
    );
    this.writer.method(0, 'connection.start', {
      major: 0,
      minor: 9,
      properties,
      mechanisms,
      locales: Buffer.from('en_US'),
    });
  }

  /** Resolves with the virtual host that the client asks for, once it does. */
  async step(method: Method): Promise<string | undefined> {
    if (method.name !== this.expects)
      throw new AmqpError('COMMAND_INVALID', `expected '${this.expects}', got '${method.name}'`);
    if (method.name === 'connection.open') return method.args.vhost;
    if (method.name === 'connection.start-ok') await this.logIn(method.args);
    else this.tune(method.args);
    return undefined;
  }

  admit(vhost: string, open: () => void): void | Promise<void> {
    return this.gateway.admit(this.user!, vhost, open);
  }

  connect(vhost: string, peer: Omit<GatewayPeer, 'facts'>): Connection {
    const { authMechanism, clientProperties } = this;
    const facts = {
      ...this.tuning,
      protocol: 'AMQP 0-9-1',
      authMechanism,
      clientProperties,
    };
    return this.gateway.connect(this.user!, vhost, { ...peer, facts });
  }

  private async logIn({ properties, mechanism, response }: Arguments<'connection.start-ok'>): Promise<void> {
    this.clientProperties = properties;
    this.authMechanism = mechanism;
    const { username, password } = this.credentials(mechanism, response);
    this.user = await this.gateway.authenticate(username, password);
    this.expects = 'connection.tune-ok';
    this.writer.method(0, 'connection.tune', {
      channelMax: MAX_CHANNELS,
      frameMax: MAX_FRAME_BYTES,
      heartbeat: HEARTBEAT_SECONDS,
    });
  }

  private credentials(mechanism: string, response: Buffer): Omit<Login, 'remoteAddress'> {
    const { certifiedName } = this.gateway;
    if (mechanism === 'EXTERNAL' && certifiedName !== undefined)
      return { username: certifiedName, password: undefined };
    let fields: unknown[];
    if (mechanism === 'PLAIN') fields = response.toString().split('\0').slice(1);
    else if (mechanism === 'AMQPLAIN') {
      const table = readFields(new ByteReader(response));
      fields = [table.LOGIN, table.PASSWORD];
    } else
      throw new AmqpError(
        'ACCESS_REFUSED',
        `the authentication mechanism ${quote(mechanism)} is not offered`,
      );
    const [username, password] = fields;
    if (typeof username === 'string' && typeof password === 'string') return { username, password };
    throw new AmqpError('ACCESS_REFUSED', `the ${mechanism} response lacks a user name or a password`);
  }

  /** Zero means that the client sets no limit of its own. */
  private tune({ channelMax, frameMax, heartbeat }: Arguments<'connection.tune-ok'>): void {
    if (frameMax > MAX_FRAME_BYTES || (frameMax !== 0 && frameMax < MIN_FRAME_BYTES)) {
      throw new AmqpError(
        'NOT_ALLOWED',
        `frame_max must be from ${MIN_FRAME_BYTES} to ${MAX_FRAME_BYTES}, not ${frameMax}`,
      );
    }
    if (channelMax > MAX_CHANNELS)
      throw new AmqpError('NOT_ALLOWED', `channel_max may be ${MAX_CHANNELS}, not ${channelMax}`);
    this.tuning = {
      channelMax: channelMax || MAX_CHANNELS,
      frameMax: frameMax || MAX_FRAME_BYTES,
      heartbeatSeconds: heartbeat,
    };
    this.expects = 'connection.open';
  }
}
