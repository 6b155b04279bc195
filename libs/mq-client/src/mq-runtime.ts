import { setMaxListeners } from 'node:events';
import { Logger } from '@nestjs/common';
import { Connector } from './connection/connector.js';
import { HeartbeatThread } from './connection/heartbeat-thread.js';
import { Operations } from './connection/operations.js';
import { Topology } from './connection/topology.js';
import type { Address, Terms } from './contracts/contract.js';
import type { OptionalPackages } from './optional-packages.js';
import { ClassSerializer } from './publishing/class-serializer.js';
import { Publisher } from './publishing/publisher.js';
import { Requester } from './publishing/requester.js';
import type { Settings } from './settings.js';
import { Tracing } from './tracing.js';
import { UnknownOptions } from './unknown-options.js';

/** What the publishers and consumers of one broker share. Nothing connects until it is used. */
export class MqRuntime {
  readonly log = new Logger('MqModule');
  readonly unknownOptions = new UnknownOptions(this.log);
  readonly tracing: Tracing;
  readonly classSerializer: ClassSerializer;
  readonly heartbeats = new HeartbeatThread(this.log);
  /** Aborted as soon as shutdown begins. */
  readonly stopping = new AbortController();
  /** The contracts by which the app has published, for its AsyncAPI document. */
  readonly sentContracts = new Map<Terms, Address>();
  readonly topology: Topology;
  /** There are two connections, so that a broker that blocks publishers still hears acks. */
  readonly publishing: Connector;
  readonly consuming: Connector;
  readonly publisher: Publisher;
  readonly requester: Requester;
  /** These use the consuming connection, so that a broker that blocks publishers still answers them. */
  readonly operations: Operations;

  constructor(
    readonly settings: Settings,
    packages: OptionalPackages,
  ) {
    this.tracing = new Tracing(packages.openTelemetry, settings.urls);
    this.classSerializer = new ClassSerializer(packages.classTransformer, settings.classSerializer, this.log);
    // The holder of every pulled message may listen to it.
    setMaxListeners(0, this.stopping.signal);
    this.topology = new Topology(settings, this.log);
    this.publishing = new Connector('publishing', settings, this.log, this.heartbeats);
    this.consuming = new Connector('consuming', settings, this.log, this.heartbeats);
    this.publisher = new Publisher(this.publishing, this.topology, settings, { resends: true });
    this.requester = new Requester(this.publishing, this.topology, settings);
    this.operations = new Operations(this.consuming, settings);
  }

  async close(): Promise<void> {
    await Promise.all([this.publishing.close(), this.consuming.close()]);
    await this.heartbeats.close();
  }
}
