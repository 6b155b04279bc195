import type * as OpenTelemetry from '@opentelemetry/api';
import type { Delivery } from './consuming/delivery.js';
import type { Outgoing } from './publishing/outgoing.js';
import { messageOf } from './text.js';

const TRACER_NAME = 'nestmq-client';

/** Some clients send text as bytes, and a propagator may throw on anything but text. */
const AS_TEXT: OpenTelemetry.TextMapGetter<Record<string, unknown>> = {
  keys: (headers) => Object.keys(headers),
  get(headers, name) {
    const value = headers[name];
    return typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
  },
};

/** Spans by OpenTelemetry's conventions for RabbitMQ, if the app has its API installed. */
export class Tracing {
  private readonly tracer: OpenTelemetry.Tracer | undefined;

  /** @internal The declarations must not name an optional package, which an app may lack. */
  constructor(
    private readonly api: typeof OpenTelemetry | undefined,
    private readonly urls: readonly URL[],
  ) {
    this.tracer = api?.trace.getTracer(TRACER_NAME);
  }

  /** Adds the trace's headers to the message. */
  send<Result>(message: Outgoing, work: () => Promise<Result>): Promise<Result> {
    const { api, tracer } = this;
    if (!api || !tracer || this.isIdle(api)) return work();
    const { exchange, routingKey, properties } = message;
    const destination = [exchange, routingKey].filter(Boolean).join(':') || 'amq.default';
    const span = tracer.startSpan(`send ${destination}`, {
      kind: api.SpanKind.PRODUCER,
      attributes: { ...this.attributesOf('send', destination, routingKey), ...identify(properties) },
    });
    api.propagation.inject(this.within(api.context.active(), span), properties.headers);
    if (!span.isRecording()) return work();
    return work()
      .catch((error: unknown) => {
        this.markFailed(span, error);
        throw error;
      })
      .finally(() => span.end());
  }

  /** One message's span continues its publisher's trace. A batch's is linked to each of its messages'. */
  process(queue: string, deliveries: readonly Delivery[], work: () => Promise<void>): Promise<void> {
    const { api, tracer } = this;
    if (!api || !tracer || this.isIdle(api)) return work();
    const origins = deliveries.map(({ headers }) =>
      api.propagation.extract(api.ROOT_CONTEXT, headers, AS_TEXT),
    );
    const only = deliveries.length === 1 ? deliveries[0] : undefined;
    const parent = only ? origins[0]! : api.ROOT_CONTEXT;
    const exchange = commonTo(deliveries, 'exchange');
    const routingKey = commonTo(deliveries, 'routingKey');
    const destination = [exchange, routingKey, queue !== routingKey && queue].filter(Boolean).join(':');
    const attributes = {
      ...this.attributesOf('process', destination, routingKey),
      ...(only ? identifyDelivery(only) : { 'messaging.batch.message_count': deliveries.length }),
    };
    const links: OpenTelemetry.Link[] = [];
    for (const [index, origin] of origins.entries()) {
      const context = api.trace.getSpanContext(origin);
      if (context)
        links.push({ context, attributes: only ? undefined : identifyDelivery(deliveries[index]!) });
    }
    const span = tracer.startSpan(
      `process ${destination}`,
      { kind: api.SpanKind.CONSUMER, attributes, links },
      parent,
    );
    const running = api.context.with(this.within(parent, span), work);
    if (!span.isRecording()) return running;
    return running.finally(() => {
      const failure = deliveries.find((delivery) => delivery.failure)?.failure;
      if (failure) this.markFailed(span, failure.error);
      span.end();
    });
  }

  /** Many apps have the API and no SDK, so that nothing would record a span or carry its context. One may start later. */
  private isIdle({ trace, propagation }: typeof OpenTelemetry): boolean {
    const provider = trace.getTracerProvider() as Partial<OpenTelemetry.ProxyTracerProvider>;
    if (!provider.getDelegateTracer || provider.getDelegateTracer(TRACER_NAME)) return false;
    return propagation.fields().length === 0;
  }

  /** With a propagator and no SDK, a span may be empty, and must not pass for a trace. */
  private within(parent: OpenTelemetry.Context, span: OpenTelemetry.Span): OpenTelemetry.Context {
    const { trace, INVALID_SPANID } = this.api!;
    return span.spanContext().spanId === INVALID_SPANID ? parent : trace.setSpan(parent, span);
  }

  private markFailed(span: OpenTelemetry.Span, error: unknown): void {
    span.setAttribute('error.type', error instanceof Error ? error.name : '_OTHER');
    span.setStatus({ code: this.api!.SpanStatusCode.ERROR, message: messageOf(error) });
  }

  private attributesOf(
    operation: string,
    destination: string,
    routingKey: string | undefined,
  ): OpenTelemetry.Attributes {
    return {
      'messaging.system': 'rabbitmq',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': destination,
      'messaging.rabbitmq.destination.routing_key': routingKey || undefined,
      // Which of several addresses carries a message is not known when its span starts.
      ...(this.urls.length === 1 && serverOf(this.urls[0]!)),
    };
  }
}

function serverOf({ hostname, port, protocol }: URL): OpenTelemetry.Attributes {
  return {
    'server.address': hostname.replace(/^\[|]$/g, ''),
    'server.port': Number(port) || (protocol === 'amqps:' ? 5671 : 5672),
  };
}

function identify(properties: { messageId?: string; correlationId?: string }): OpenTelemetry.Attributes {
  return {
    'messaging.message.id': properties.messageId,
    'messaging.message.conversation_id': properties.correlationId,
  };
}

function identifyDelivery({ message }: Delivery): OpenTelemetry.Attributes {
  return {
    ...identify(message.properties),
    'messaging.rabbitmq.message.delivery_tag': message.fields.deliveryTag,
  };
}

/** A batch's span names only what holds for all of its messages. */
function commonTo(deliveries: readonly Delivery[], field: 'exchange' | 'routingKey'): string | undefined {
  const first = deliveries[0]![field];
  return deliveries.every((delivery) => delivery[field] === first) ? first : undefined;
}
