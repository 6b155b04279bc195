import { type DynamicModule, Module } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import { Certificates } from '../../../common/certificates.js';
import { Clock } from '../../../common/clock.js';
import { Log } from '../../../common/log.js';
import { Owner, SETTINGS } from '../../../environment.js';
import { UserDirectory } from '../../auth/user-directory.js';
import { CurrentBroker } from '../../broker/current-broker.js';
import { AccessControl } from '../../broker/ports/access-control.js';
import { Lifecycle } from '../../broker/ports/lifecycle.js';
import { CLUSTER } from '../../cluster/cluster.module.js';
import { MessageFiles } from '../../storage/messages/message-files.js';
import { AllNodes } from '../all-nodes.js';
import { Backups } from '../backups.js';
import { BindingsController } from '../controllers/bindings.controller.js';
import { BrokerController } from '../controllers/broker.controller.js';
import { ClientsController } from '../controllers/clients.controller.js';
import { ClusterController } from '../controllers/cluster.controller.js';
import { DefinitionsController } from '../controllers/definitions.controller.js';
import { ExchangesController } from '../controllers/exchanges.controller.js';
import { GlobalParametersController } from '../controllers/global-parameters.controller.js';
import { FeaturesController } from '../controllers/features.controller.js';
import { HealthController } from '../controllers/health.controller.js';
import { JobsController } from '../controllers/jobs.controller.js';
import { LimitsController } from '../controllers/limits.controller.js';
import { LoginController } from '../controllers/login.controller.js';
import { MessagesController } from '../controllers/messages.controller.js';
import { OperatorPoliciesController } from '../controllers/operator-policies.controller.js';
import { MetricsController } from '../controllers/metrics.controller.js';
import { OverviewController } from '../controllers/overview.controller.js';
import { ParametersController } from '../controllers/parameters.controller.js';
import { PoliciesController } from '../controllers/policies.controller.js';
import { PreviewsController } from '../controllers/previews.controller.js';
import { QueuesController } from '../controllers/queues.controller.js';
import { RedrivesController } from '../controllers/redrives.controller.js';
import { SchedulesController } from '../controllers/schedules.controller.js';
import { ShovelsController } from '../controllers/shovels.controller.js';
import { TopicPermissionsController } from '../controllers/topic-permissions.controller.js';
import { TracingController } from '../controllers/tracing.controller.js';
import { UsersController } from '../controllers/users.controller.js';
import { VhostsController } from '../controllers/vhosts.controller.js';
import { Nodes } from '../nodes.js';
import { History } from '../observing/history.js';
import { Metrics } from '../observing/metrics.js';
import { RabbitmqMetrics } from '../observing/rabbitmq/rabbitmq-metrics.js';
import { Vitals } from '../observing/vitals.js';
import { OperatorToken } from '../operator-token.js';
import { RemoteTails } from '../tracing/remote-tails.js';
import { Tracing } from '../tracing/tracing.js';
import { Samples } from '../views/samples.js';
import { Logins } from './logins.js';
import { OpenApi } from './openapi.js';

/** What the API borrows from the app in which the broker runs. None may have Nest's hooks, which both apps would call. */
const BORROWED = [
  SETTINGS,
  Owner,
  Clock,
  Log,
  Lifecycle,
  CurrentBroker,
  AccessControl,
  UserDirectory,
  MessageFiles,
  CLUSTER,
  OperatorToken,
  Certificates,
  Backups,
  History,
  Vitals,
  Tracing,
  RemoteTails,
];

/** The HTTP API. It is the root of a Nest application of its own, so it borrows providers and imports no module. */
@Module({
  controllers: [
    LoginController,
    OverviewController,
    FeaturesController,
    HealthController,
    MetricsController,
    ClientsController,
    ExchangesController,
    QueuesController,
    MessagesController,
    RedrivesController,
    LimitsController,
    JobsController,
    SchedulesController,
    BindingsController,
    VhostsController,
    UsersController,
    TopicPermissionsController,
    PoliciesController,
    OperatorPoliciesController,
    GlobalParametersController,
    PreviewsController,
    ParametersController,
    DefinitionsController,
    ShovelsController,
    TracingController,
    BrokerController,
    ClusterController,
  ],
  providers: [Logins, OpenApi, Nodes, AllNodes, Samples, Metrics, RabbitmqMetrics],
})
export class ApiModule {
  static beside(broker: ModuleRef): DynamicModule {
    const providers = BORROWED.map((provide) => ({
      provide,
      useValue: broker.get<unknown>(provide, { strict: false }),
    }));
    return { module: ApiModule, providers };
  }
}
