import { isObservable } from 'rxjs';
import type { MqContext } from '../consuming/mq-context.js';
import type { Call, Outcome } from './call.js';

/** What `MqClient.subscribe` takes. With `batch`, the payload is an array. */
export type MqHandler<Payload = unknown, Result = unknown> = (payload: Payload, context: MqContext) => Result;

/** A plain function in a controller method's place. Nest's guards, pipes and filters do not apply to it. */
export class FunctionHandler {
  readonly name = 'MqClient.subscribe';

  constructor(private readonly handler: MqHandler<never>) {}

  async call(call: Call): Promise<Outcome> {
    const payloads = call.deliveries.map(({ payload }) => payload);
    try {
      const result = await this.handler((call.batch ? payloads : payloads[0]) as never, call.context);
      if (isObservable(result)) await result.forEach((value) => call.emit(value));
      else call.emit(result);
      return { failure: undefined, swallowed: false };
    } catch (error) {
      return { failure: { error }, swallowed: false };
    }
  }
}
