import { Inject, Injectable, Logger, Optional } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { type CustomTransportStrategy, type MsPattern, Server } from '@nestjs/microservices';
import type { Observable } from 'rxjs';
import type { MqStatus } from './connection/connector.js';
import type { MqContext } from './consuming/mq-context.js';
import { MqRuntime } from './mq-runtime.js';
import { checkDecorators } from './nest/decorator-checks.js';
import { MQ_TRANSPORT } from './nest/entry-point.js';
import { GlobalEnhancers } from './nest/global-enhancers.js';
import type { HandlerHost } from './nest/handler.js';
import { findRecipients } from './nest/recipients.js';
import type { OptionalPackages } from './optional-packages.js';
import { INBOX, type InboxPort } from './outbox/ports.js';
import { Registration } from './registration.js';
import { checkSameSettings, type Settings } from './settings.js';

/** A worker is told to listen just after its bootstrap, so an app that has not after this long has forgotten. */
const UNCONNECTED_WARNING_MS = 5_000;

type TransportEvents = {
  connect: () => void;
  disconnect: (cause: Error) => void;
  blocked: (reason: string) => void;
  unblocked: () => void;
};

/** The strategy to give to `connectMicroservice` or `createMicroservice`. It serves every registered broker. */
@Injectable()
export class MqTransport extends Server<TransportEvents, MqStatus> implements CustomTransportStrategy {
  override transportId: symbol = MQ_TRANSPORT;
  /** @internal */
  readonly registrations: Registration[] = [];
  private readonly log = new Logger('MqModule');
  private readonly host: HandlerHost;
  private readonly statusChanges = super.status;
  private listening = false;
  private bootstrapped = false;
  private unconnectedWarning: NodeJS.Timeout | undefined;

  /** @internal */
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Optional() @Inject(INBOX) inbox?: InboxPort,
  ) {
    super();
    this.host = {
      enhancers: new GlobalEnhancers(this.status, modules, config),
      inbox,
      registered: (pattern) => this.messageHandlers.get(pattern)!,
      betweenHooks: (context, work) => this.betweenHooks(context, work),
    };
  }

  /** @internal Nest hands a transport its handlers when the app connects it. */
  get isConnected(): boolean {
    return this.messageHandlers.size > 0;
  }

  /** It is always the same observable, by which `GlobalEnhancers` knows this transport's microservice. */
  override get status(): Observable<MqStatus> {
    return this.statusChanges;
  }

  /** @internal It runs while Nest creates the providers, and so before Nest looks for handlers. */
  register(settings: Settings, packages: OptionalPackages): Registration {
    const earlier = this.registrationOf(settings.connection);
    if (earlier) {
      checkSameSettings(earlier.runtime.settings, settings);
      return earlier;
    }
    const routeOf = (pattern: unknown): string =>
      typeof pattern === 'string'
        ? this.getRouteFromPattern(pattern)
        : this.normalizePattern(pattern as MsPattern);
    const runtime = new MqRuntime(settings, packages);
    const registration = new Registration(runtime, findRecipients(this.modules, runtime, this.host, routeOf));
    this.registrations.push(registration);
    runtime.consuming.status.subscribe({
      next: (status) => this.reportStatus(status),
      complete: () => {
        if (this.registrations.every((each) => each.runtime.consuming.closed)) this._status$.complete();
      },
    });
    return registration;
  }

  /** Before the app has initialised, it returns at once, and consuming starts at bootstrap. */
  listen(callback: (error?: unknown) => void): void {
    this.listening = true;
    clearTimeout(this.unconnectedWarning);
    if (!this.bootstrapped) return callback();
    this.startConsumers().then(() => callback(), callback);
  }

  /** Stops deliveries, and waits for running handlers and pending publishes, up to `shutdownTimeoutMs`. */
  async close(): Promise<void> {
    this.listening = false;
    clearTimeout(this.unconnectedWarning);
    await Promise.all(this.registrations.map((registration) => registration.stopConsumers()));
  }

  /** Events of each broker's consuming connection. */
  on<Name extends keyof TransportEvents, Listener extends TransportEvents[Name]>(
    event: Name,
    listener: Listener,
  ): void {
    const notify = listener as (detail: unknown) => void;
    for (const { runtime } of this.registrations) {
      // A listener that throws must not break the reconnection that called it.
      runtime.consuming.on(event as 'blocked', (detail) =>
        queueMicrotask(() => notify(event === 'connect' ? undefined : detail)),
      );
    }
  }

  /** amqplib's consuming connection, while there is one. Of several brokers, it is the unnamed one's. */
  unwrap<Connection>(): Connection {
    const registration = this.registrationOf(undefined) ?? this.registrations[0];
    return registration?.runtime.consuming.connection?.model as Connection;
  }

  /** @internal */
  onModuleInit(): void {
    const connections = this.registrations.map(({ runtime }) => runtime.settings.connection);
    checkDecorators(this.modules, connections, this.log);
    // Planning the consumers here makes invalid options fail the boot, even if nothing ever listens.
    for (const registration of this.registrations) registration.planConsumers();
    const recipients = this.registrations.flatMap((each) => [...each.recipients.values()].flat());
    const unserved = !this.host.inbox && recipients.find(({ options }) => options.inbox);
    if (unserved)
      throw new Error(`${unserved.name} has inbox: true, so the app has to import MqOutboxModule`);
  }

  /** @internal */
  async onApplicationBootstrap(): Promise<void> {
    this.bootstrapped = true;
    if (this.listening) return this.startConsumers();
    if (this.registrations.every(({ recipients }) => recipients.size === 0)) return;
    const warning =
      'No handler runs until MqTransport is given to connectMicroservice, and microservices are started';
    this.unconnectedWarning = setTimeout(() => this.log.warn(warning), UNCONNECTED_WARNING_MS).unref();
  }

  private registrationOf(connection: string | undefined): Registration | undefined {
    return this.registrations.find(({ runtime }) => runtime.settings.connection === connection);
  }

  private async startConsumers(): Promise<void> {
    try {
      await Promise.all(this.registrations.map(({ consumers }) => consumers.start()));
    } catch (error) {
      // The other brokers' connections would keep a process alive whose boot has failed.
      await this.close();
      await Promise.all(this.registrations.map(({ runtime }) => runtime.close()));
      throw error;
    }
  }

  /** The transport has the worst status of any of its connections. */
  private reportStatus(latest: MqStatus): void {
    const statuses = this.registrations.map(({ runtime }) => runtime.consuming.status.value);
    const trouble = (['disconnected', 'blocked'] as const).find((status) => statuses.includes(status));
    this._status$.next(trouble ?? latest);
  }

  private betweenHooks(context: MqContext, work: () => Promise<void>): Promise<void> {
    // Nest 11.0 has no processing hooks.
    if (!this.onProcessingStartHook) return work();
    const { transportId, onProcessingEndHook: endHook } = this;
    const run = endHook ? () => work().finally(() => endHook(transportId, context as never)) : work;
    return new Promise((resolve, reject) => {
      let started = false;
      const start = (): Promise<void> => ((started = true), run().then(resolve, reject));
      const hooked: unknown = this.onProcessingStartHook(transportId, context as never, start);
      // An async hook may fail before it starts the handler, which then never runs.
      if (!started) Promise.resolve(hooked).catch((error: unknown) => started || reject(error));
    });
  }
}
