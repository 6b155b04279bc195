export { MqManager } from '../outbox/mq-manager.decorator.js';
export { type MqFailedEvent, MqOutbox } from '../outbox/mq-outbox.js';
export type { MqOutboxOptions } from '../outbox/outbox-settings.js';
export type {
  MqEventContent,
  MqEventEntry,
  MqEventUpdate,
  MqFailedEntry,
  MqInboxRecord,
  MqNewEvent,
  MqOutboxStore,
  MqRelayTurn,
} from '../outbox/outbox-store.js';
export type { MqOutboxBacklog } from '../outbox/ports.js';
export { MqOutboxModule } from './mq-outbox.module.js';
export { MqOutboxMigration, mqOutboxEntities } from './schema.js';
