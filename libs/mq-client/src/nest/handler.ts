import type { ArgumentMetadata, ArgumentsHost } from '@nestjs/common';
import { type ContextId, ContextIdFactory } from '@nestjs/core';
import { type MessageHandler, RpcException } from '@nestjs/microservices';
import { isObservable, type Observable, of, throwError } from 'rxjs';
import type { Delivery } from '../consuming/delivery.js';
import type { MqContext } from '../consuming/mq-context.js';
import { type InboxPort, REPEAT } from '../outbox/ports.js';
import type { Call, Outcome } from './call.js';
import type { ControllerMethod } from './discovery.js';
import { type Method, type Proceeding, provideEntryPoint, STEPS } from './entry-point.js';
import type { GlobalEnhancers } from './global-enhancers.js';
import { RequestContextHost } from './internals.js';
import { Invocation, invocations } from './invocation.js';
import { publishMarksOf } from './mq-publish.decorator.js';
import { applyPipes, type Parameter, parametersOf } from './parameters.js';

/** What a handler needs of the transport that Nest registered it with. */
export interface HandlerHost {
  readonly enhancers: GlobalEnhancers;
  readonly inbox: InboxPort | undefined;
  registered(pattern: string): MessageHandler;
  betweenHooks(context: MqContext, work: () => Promise<void>): Promise<void>;
}

/** A controller's method, called through Nest's pipeline. */
export class Handler {
  readonly name: string;
  private readonly entryPattern: string;
  private readonly publishes: boolean;
  private staticParameters: Parameter[] | undefined;

  constructor(
    private readonly host: HandlerHost,
    private readonly target: ControllerMethod,
  ) {
    this.name = `${target.controller.name}.${target.method}`;
    this.entryPattern = provideEntryPoint(target.controller, target.method);
    this.publishes = publishMarksOf(target.controller.prototype as object, target.method).length > 0;
  }

  async call(call: Call): Promise<Outcome> {
    const invocation = new Invocation(call.deliveries, this.target.method);
    try {
      await this.host.betweenHooks(call.context, () => this.enter(call, invocation));
      const { failure, isRepeat } = invocation;
      return { failure, swallowed: failure !== undefined, isRepeat };
    } catch (thrown) {
      const { failure = { error: thrown }, filtered } = invocation;
      // What a filter throws, unlike what it returns, is not meant for the caller, unless it is an RpcException.
      const isForCaller = filtered && (!invocation.filterThrew || thrown instanceof RpcException);
      return { failure: isForCaller ? { ...failure, filtered: thrown } : failure, swallowed: false };
    } finally {
      if (invocation.running.length > 0) {
        const reason = invocation.failure?.error ?? new Error('an interceptor ended the attempt');
        await call.deliveries[0]!.call?.stop(Promise.allSettled(invocation.running), reason);
      }
    }
  }

  private async enter(call: Call, invocation: Invocation): Promise<void> {
    const { deliveries, pattern, batch } = call;
    const context: Proceeding = call.context;
    const payload = batch ? deliveries.map((delivery) => delivery.payload) : deliveries[0]!.payload;
    // Nest stores the scope's id on the request, and request-scoped pipes and filters are found by that id.
    const request = this.target.isStatic()
      ? undefined
      : RequestContextHost.create(pattern, payload, context as never);
    const scope = (): ContextId | undefined => request && ContextIdFactory.getByRequest(request);
    context[STEPS] = {
      proceed: (instance, data) => {
        const proceed = (): Promise<unknown> => this.proceed(call, invocation, instance, data, scope());
        return invocation.track(call.inbox ? this.once(call, invocation, proceed) : proceed());
      },
      fail: (error, host) => this.filter(invocation, error, host, scope()),
    };
    const entry = this.host.registered(this.entryPattern) as (...args: unknown[]) => Promise<unknown>;
    const result = await (request ? entry(request, payload, context) : entry(payload, context));
    if (isObservable(result)) await result.forEach((value) => call.emit(value));
    else call.emit(result);
  }

  /** Guards, interceptors and filters stay outside the transaction, so an error that they swallow still rolls it back. */
  private async once(call: Call, invocation: Invocation, proceed: () => Promise<unknown>): Promise<unknown> {
    const result = await this.host.inbox!.once(invocation.deliveries[0]!, proceed, call.checkResult);
    invocation.isRepeat = result === REPEAT;
    return invocation.isRepeat ? undefined : result;
  }

  private async proceed(
    call: Call,
    invocation: Invocation,
    instance: object,
    payload: unknown,
    contextId: ContextId | undefined,
  ): Promise<unknown> {
    const parameters =
      this.staticParameters ?? parametersOf(this.target, instance, this.host.enhancers.pipes, contextId);
    if (!contextId) this.staticParameters = parameters;
    const args: unknown[] = [];
    if (call.batch && !(await pipeItems(call, parameters, args))) return undefined;
    for (const parameter of parameters) {
      if (call.batch && parameter.isPayload) continue;
      const { index, pipes, metadata, isPayload } = parameter;
      const extracted = parameter.extract(payload, call.context);
      args[index] = !isPayload && extracted instanceof Promise ? await extracted : extracted;
      try {
        if (pipes.length > 0) args[index] = await applyPipes(args[index], pipes, forPipes(metadata, call));
      } catch (error) {
        invocation.refusedByPipe = true;
        throw error;
      }
    }
    // Guards or pipes may have used up the attempt's time.
    if (call.deliveries[0]!.timedOut) return undefined;
    invocation.instance = instance;
    const invoke = (): unknown =>
      (instance as Record<string, Method>)[this.target.method]!.apply(instance, args);
    return await (this.publishes ? invocations.run(invocation, invoke) : invoke());
  }

  /** Runs the app's filters. Nest's default one is left out, as the transport logs the error with its message. */
  private filter(
    invocation: Invocation,
    error: unknown,
    host: ArgumentsHost,
    contextId: ContextId | undefined,
  ): unknown {
    const { controller, method, moduleKey, wrapperId } = this.target;
    // A request's own instance may have failed to be created, and only its class is looked at.
    const standIn = Object.create(controller.prototype as object) as Record<
      string,
      () => Observable<unknown>
    >;
    invocation.record(error);
    invocation.filtered = true;
    const finder = this.host.enhancers.filters;
    const filters = finder.create(standIn, standIn[method]!, moduleKey, contextId, wrapperId);
    invocation.filterThrew = true;
    const result: unknown = filters.invokeCustomFilters(error, host);
    const accept = (value: unknown): unknown => ((invocation.filterThrew = false), value);
    if (result instanceof Promise) return result.then(accept);
    if (result !== undefined && result !== null) return accept(result || of(result));
    invocation.filtered = false;
    return throwError(() => error);
  }
}

/** A `ValidationPipe` that saw a contract's class would run its `@Transform` a second time. */
function forPipes(metadata: ArgumentMetadata, { schema }: Call): ArgumentMetadata {
  return schema && metadata.metatype === schema ? { ...metadata, metatype: undefined } : metadata;
}

/** Fills in the payload parameters, and fails each item that a pipe refuses. Says whether any is left. */
async function pipeItems(call: Call, parameters: readonly Parameter[], args: unknown[]): Promise<boolean> {
  const { deliveries, context, batch } = call;
  const columns = parameters.filter(({ isPayload }) => isPayload);
  const rows = new Map<Delivery, unknown[]>();
  for (const delivery of deliveries.filter(({ settled }) => !settled)) {
    try {
      const row: unknown[] = [];
      for (const column of columns) {
        const metadata = { ...column.metadata, metatype: column.metadata.data ? undefined : batch?.type };
        row.push(
          await applyPipes(column.extract(delivery.payload, context), column.pipes, forPipes(metadata, call)),
        );
      }
      rows.set(delivery, row);
    } catch (error) {
      delivery.fail({ error, invalid: true });
    }
  }
  if (rows.size === 0) return false;
  context.narrowTo([...rows.keys()]);
  for (const [column, { index }] of columns.entries())
    args[index] = [...rows.values()].map((row) => row[column]);
  return true;
}
