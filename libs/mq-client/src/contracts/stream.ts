import { invalid } from '../checks.js';
import { queueNameOf, type Settings } from '../settings.js';
import type { MqStreamMessage } from '../streams/stream-reader.js';
import { type Address, type MqContract, type Terms, termsOf } from './contract.js';
import { readPayload, versionFailure } from './receive.js';

/** Of a stream's messages, those that were published to the contract's address, with their payloads upgraded and checked. */
export async function* readByContract<Payload>(
  messages: AsyncIterable<MqStreamMessage>,
  contract: MqContract<unknown, Payload> | undefined,
  settings: Settings,
): AsyncGenerator<MqStreamMessage<Payload>, void> {
  const terms = termsOf(contract);
  if (!terms) throw invalid('message', 'a result of defineMessage', contract);
  const { queue, exchange = '', routingKey = queue && queueNameOf(settings, queue) } = contract as Address;
  for await (const message of messages) {
    if (message.exchange !== exchange || (routingKey ?? message.routingKey) !== message.routingKey) continue;
    const [outcome] = await Promise.allSettled([payloadOf(terms, message)]);
    // As without a contract, a bad message throws when its payload is used, and does not end the read.
    const get = (): unknown => {
      if (outcome.status === 'rejected') throw outcome.reason;
      return outcome.value;
    };
    yield Object.defineProperties(
      {},
      {
        ...Object.getOwnPropertyDescriptors(message),
        payload: { get, enumerable: true },
      },
    ) as MqStreamMessage<Payload>;
  }
}

async function payloadOf(terms: Terms, message: MqStreamMessage): Promise<unknown> {
  const failure = versionFailure(terms, message.headers);
  if (failure) throw failure.error;
  return readPayload(terms, message.payload, message.headers);
}
