import { Controller, Get, Header } from '@nestjs/common';
import { forEachInSlices } from '../../../common/slices.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { RABBITMQ_VERSION } from '../definitions/export-definitions.js';
import { Operation } from '../http/operation.js';
import type { View } from '../views/fields.js';

const feature = (name: string, isPermitted: boolean, desc: string): View => ({
  name,
  desc,
  deprecation_phase: isPermitted ? 'permitted_by_default' : 'removed',
  state: isPermitted ? 'permitted' : 'denied',
  doc_url: '',
  provided_by: 'rabbit',
});

const TRANSIENT_QUEUES = feature('transient_nonexcl_queues', true, 'Transient queues that are not exclusive');
/** The features that RabbitMQ deprecates, each as it stands here. */
const DEPRECATED = [
  feature('amqp_address_v1', false, 'The first form of addresses in AMQP 1.0'),
  feature('amqp_filter_set_bug', false, 'Filters of AMQP 1.0 that lack a descriptor'),
  feature('classic_queue_mirroring', false, 'The policy keys ha-*'),
  feature('global_qos', true, 'One prefetch for all consumers of a channel'),
  feature('management_metrics_collection', true, 'Rates and totals in the HTTP API'),
  feature('queue_master_locator', true, 'The policy key queue-master-locator, which has no effect'),
  feature('ram_node_type', false, 'Nodes that store no topology'),
  TRANSIENT_QUEUES,
];

/** What tools ask to learn which broker they have before them. */
@Controller('api')
export class FeaturesController {
  constructor(private readonly current: CurrentBroker) {}

  @Get('version')
  @Operation('The version of RabbitMQ whose API this is, as a JSON string', { role: 'anyone' })
  @Header('content-type', 'application/json')
  version(): string {
    return JSON.stringify(RABBITMQ_VERSION);
  }

  @Get(['extensions', 'feature-flags'])
  @Operation("An empty list: NestMQ has neither scripts for RabbitMQ's pages nor feature flags")
  none(): View[] {
    return [];
  }

  @Get('deprecated-features')
  @Operation('The features that RabbitMQ deprecates, and whether they work here')
  deprecated(): View[] {
    return DEPRECATED;
  }

  @Get('deprecated-features/used')
  @Operation('Those of them that the topology uses', { role: 'monitoring' })
  async used(): Promise<View[]> {
    let isUsed = false;
    await forEachInSlices(this.current.require().topology.allQueues(), ({ definition }) => {
      isUsed ||= !definition.durable && !definition.exclusive;
    });
    return isUsed ? [TRANSIENT_QUEUES] : [];
  }
}
