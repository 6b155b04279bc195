import { Controller, Get, Param, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { Certificates } from '../../../common/certificates.js';
import { Clock } from '../../../common/clock.js';
import { BrokerError } from '../../broker/broker-error.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { Message } from '../../broker/message/message.js';
import { Lifecycle } from '../../broker/ports/lifecycle.js';
import { quote } from '../../broker/quote.js';
import { declareQueue } from '../../broker/topology/queue-operations.js';
import { Caller, Who } from '../http/caller.js';
import { Operation } from '../http/operation.js';
import { oneOf, validate, whole } from '../input.js';
import { Nodes } from '../nodes.js';

/** RabbitMQ's names for protocols, beside ours. */
const PROTOCOL_ALIASES: ReadonlyMap<string, string> = new Map([
  ['amqp091', 'amqp'],
  ['amqp0-9-1', 'amqp'],
  ['amqp/ssl', 'amqps'],
  ['mqtt/ssl', 'mqtts'],
  ['stomp/ssl', 'stomps'],
]);

const RUNNING_CHECKS = [
  'virtual-hosts',
  'metadata-store/initialized',
  'metadata-store/initialized/with-data',
  'below-node-connection-limit',
  // PostgreSQL holds the replicas, so no quorum depends on a node.
  'node-is-quorum-critical',
];
const DAYS = { days: 1, weeks: 7, months: 365.25 / 12, years: 365.25 };
const SPAN = z.object({ within: whole(0), unit: oneOf('days', 'weeks', 'months', 'years') });

@Controller('api')
export class HealthController {
  constructor(
    private readonly current: CurrentBroker,
    private readonly lifecycle: Lifecycle,
    private readonly nodes: Nodes,
    private readonly certificates: Certificates,
    private readonly clock: Clock,
  ) {}

  @Get('health/live')
  @Operation('Fails when the process should be restarted', { role: 'anyone' })
  live(@Res() reply: FastifyReply): void {
    answer(reply, this.current.running?.failure && 'the disk failed');
  }

  @Get(['healthchecks/node', ...RUNNING_CHECKS.map((check) => `health/checks/${check}`)])
  @Operation('Fails while the broker is stopped, or its disk has failed')
  running(@Res() reply: FastifyReply): void {
    answer(reply, this.outage());
  }

  /** Probes and load balancers have no login, so the reason leaves out the disk's error, which may name a path. */
  @Get(['health/ready', 'health/checks/is-in-service', 'health/checks/ready-to-serve-clients'])
  @Operation('Fails while the broker is stopped or drained, or its disk has failed', { role: 'anyone' })
  ready(@Res() reply: FastifyReply): void {
    if (this.current.running?.failure) answer(reply, 'the disk failed');
    else answer(reply, this.outage() ?? (this.nodes.isDrained ? 'the node is drained' : undefined));
  }

  @Get(['health/checks/alarms', 'health/checks/local-alarms'])
  @Operation('Fails while publishers are blocked')
  alarms(@Res() reply: FastifyReply): void {
    const node = this.nodes.name;
    const flow = this.current.running?.context.flow;
    answer(reply, this.outage() ?? flow?.alarmReason, {
      alarms: [...(flow?.alarms ?? [])].map((resource) => ({ node, resource })),
    });
  }

  @Get('health/checks/port-listener/:port')
  @Operation('Fails unless the broker listens on this port')
  portListener(@Param('port') port: string, @Res() reply: FastifyReply): void {
    const ports = this.lifecycle.addresses.map((address) => address.port);
    answer(reply, ports.includes(Number(port)) ? undefined : 'No active listener', {
      missing: Number(port),
      ports,
    });
  }

  @Get('health/checks/protocol-listener/:protocols')
  @Operation('Fails unless the broker listens for these protocols')
  protocolListener(@Param('protocols') wanted: string, @Res() reply: FastifyReply): void {
    const protocols = this.lifecycle.addresses.map(({ protocol }) => protocol);
    const missing = wanted
      .toLowerCase()
      .split(',')
      .filter((name) => !protocols.includes(PROTOCOL_ALIASES.get(name) ?? name));
    answer(reply, missing.length > 0 ? 'No active listener' : undefined, { missing, protocols });
  }

  @Get('health/checks/certificate-expiration/:within/:unit')
  @Operation(
    'Fails if the certificate that is being served expires within so many days, weeks, months or years',
  )
  certificateExpiration(@Param() span: object, @Res() reply: FastifyReply): void {
    const { within, unit } = validate(SPAN, span);
    const { endsAtMs, path } = this.certificates;
    if (endsAtMs > this.clock.wallMs() + within * DAYS[unit] * 86_400_000) return answer(reply, undefined);
    answer(reply, 'Certificates expiring', {
      expired: [
        {
          node: this.nodes.name,
          certfile: path,
          expires_on: new Date(endsAtMs).toISOString(),
        },
      ],
    });
  }

  @Get('aliveness-test/:vhost')
  @Operation('Sends a message through a queue of its own')
  async aliveness(
    @Who() caller: Caller,
    @Param('vhost') vhost: string,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const arrived = await caller.withSession(vhost, async (session) => {
      if (session.connection.vhost.context.flow.alarmReason)
        throw new BrokerError('RESOURCE_ERROR', 'publishers are blocked');
      const { name } = await declareQueue(session.connection, {
        name: '',
        durable: false,
        exclusive: true,
        autoDelete: false,
      });
      const address = { exchange: '', routingKey: name };
      await session.publish(Message.of(address, {}, Buffer.alloc(0)), address);
      return session.get(name, true);
    });
    answer(reply, arrived ? undefined : `a message in vhost ${quote(vhost)} did not arrive`);
  }

  private outage(): string | undefined {
    const { running } = this.current;
    return running
      ? running.failure && `the disk failed: ${running.failure.message}`
      : 'the broker is stopped';
  }
}

function answer(reply: FastifyReply, reason: string | undefined, details: object = {}): void {
  void reply
    .status(reason ? 503 : 200)
    .send(reason ? { status: 'failed', reason, ...details } : { status: 'ok' });
}
