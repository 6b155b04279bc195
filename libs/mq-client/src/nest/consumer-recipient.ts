import { decode } from '../consuming/decode.js';
import type { Delivery } from '../consuming/delivery.js';
import { INTERNAL_FAILURE } from '../consuming/failure.js';
import { MqContext } from '../consuming/mq-context.js';
import type { Recipient } from '../consuming/queue-plan.js';
import { withBinding } from '../contracts/binding.js';
import { type HandlerOptions, type Terms, termsOf } from '../contracts/contract.js';
import { admit, versionFailure } from '../contracts/receive.js';
import { resultFailure } from '../contracts/reply.js';
import type { MqRuntime } from '../mq-runtime.js';
import { failureReply, resultReply } from '../publishing/replies.js';
import { consumerOptionsOf } from '../settings.js';
import type { Call, Callable } from './call.js';

/** An `@MqConsumer` method or a subscribed function, as its queue sees it. */
export class ConsumerRecipient implements Recipient {
  readonly name: string;
  readonly options: HandlerOptions;
  private readonly terms: Terms | undefined;

  /** `queue` is the queue's name in the code, and `own` are the options before the module's are laid over them. */
  constructor(
    private readonly handler: Callable,
    queue: string,
    own: HandlerOptions,
    private readonly runtime: MqRuntime,
  ) {
    this.name = handler.name;
    this.options = withBinding(handler.name, queue, consumerOptionsOf(runtime.settings, queue, own));
    this.terms = termsOf(own.message);
  }

  decode(delivery: Delivery): boolean {
    // The version comes first, since a newer one may have a body that this instance cannot parse.
    const failure = this.terms && versionFailure(this.terms, delivery.headers);
    if (failure) delivery.fail(failure);
    return !failure && decode(delivery, this.runtime.settings.serializer);
  }

  async handle(received: readonly Delivery[], acks: boolean): Promise<void> {
    const { terms } = this;
    // A schema may be asynchronous. Within the attempt, it keeps the queue's order, concurrency and timeout.
    const deliveries = terms ? await admit(terms, received) : received;
    if (deliveries.length === 0) return;
    let result: unknown;
    const call: Call = {
      deliveries,
      context: new MqContext(deliveries),
      pattern: deliveries[0]!.source.queue,
      batch: this.options.batch,
      schema: terms?.schema,
      inbox: this.options.inbox,
      checkResult:
        terms?.reply &&
        (async (value) => {
          const failure = await resultFailure(terms, value, this.runtime);
          if (failure) deliveries[0]!.fail(failure);
        }),
      emit: (value) => (result = value),
    };
    const outcome = await this.handler.call(call);
    let { failure } = outcome;
    if (terms?.reply && !outcome.isRepeat) failure ??= await resultFailure(terms, result, this.runtime);
    for (const delivery of deliveries) {
      if (failure) delivery.fail(failure);
      else if (delivery.awaitsReply) this.answer(delivery, result);
      if (!failure && !this.options.batch) delivery.setResult(result);
      if (acks) delivery.ack();
    }
  }

  private answer(delivery: Delivery, result: unknown): void {
    const { settings, classSerializer } = this.runtime;
    const { message } = delivery;
    delivery.awaitsReply = false;
    delivery.reply(
      () => resultReply(message, classSerializer.apply(result), settings.serializer),
      () => failureReply(message, INTERNAL_FAILURE),
    );
  }
}
