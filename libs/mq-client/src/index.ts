export {
  MqAsyncApi,
  type MqAsyncApiDocument,
  type MqAsyncApiInfo,
  type MqAsyncApiOptions,
} from './asyncapi/mq-async-api.js';
export type { MqStatus } from './connection/connector.js';
export type { MqConsumerHandle, MqSubscription } from './consuming/consumer-handle.js';
export { MqContext, MqMessage } from './consuming/mq-context.js';
export type { MqContract, MqPayload } from './contracts/contract.js';
export { defineMessage } from './contracts/define-message.js';
export {
  MqDefer,
  MqJobError,
  MqOperationError,
  MqPublishError,
  MqReject,
  MqRemoteError,
  MqRequestError,
  MqRetry,
} from './errors.js';
export type { MqJobs } from './jobs/enqueue-all.js';
export type { MqJob } from './jobs/job.js';
export type {
  MqChildOutcome,
  MqEnqueueAllOptions,
  MqEnqueueOptions,
  MqJobSpec,
  MqJobState,
  MqJobStatus,
} from './jobs/job-types.js';
export { MqClient } from './mq-client.js';
export { MqHealthIndicator } from './mq-health.indicator.js';
export { MqTransport } from './mq-transport.js';
export { MqModule } from './mq.module.js';
export { getMqClientToken, InjectMqClient } from './nest/inject-mq-client.decorator.js';
export { MqConsumer } from './nest/mq-consumer.decorator.js';
export { MqPublish } from './nest/mq-publish.decorator.js';
export type {
  MqConsumerOptions,
  MqRate,
  MqModuleOptions,
  MqPublishOptions,
  MqPublishProperties,
  MqReadOptions,
  MqRequestOptions,
  MqSerializer,
  MqTarget,
  MqTickOptions,
} from './options.js';
export type { MqStreamMessage } from './streams/stream-reader.js';
export type { MqSchedule } from './schedules/schedule-options.js';
