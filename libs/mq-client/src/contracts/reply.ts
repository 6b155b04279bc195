import type { Failure } from '../consuming/failure.js';
import { MqReject } from '../errors.js';
import type { ClassSerializer } from '../publishing/class-serializer.js';
import type { Settings } from '../settings.js';
import { quote } from '../text.js';
import type { Terms } from './contract.js';
import { Mismatch, parse, parseAsReceived } from './schema.js';

/** A result that does not fit is not retried, since that would only repeat the handler's effects. */
export async function resultFailure(
  { name, reply }: Terms,
  result: unknown,
  { settings: { serializer }, classSerializer }: { settings: Settings; classSerializer: ClassSerializer },
): Promise<Failure | undefined> {
  if (!reply) return undefined;
  const complaint = `the handler's result does not fit the reply of ${quote(name)}`;
  try {
    if (result === undefined) await parse(reply, result, complaint);
    else
      await parseAsReceived(
        reply,
        serializer.serialize(classSerializer.apply(result)),
        serializer,
        complaint,
      );
    return undefined;
  } catch (error) {
    return error instanceof Mismatch ? { error: new MqReject(error.message), isExpected: true } : { error };
  }
}

/**
 * What a caller gets of a result that has arrived. The other end may have another idea of the contract, or none,
 * and then the error comes from `refusalOf`.
 */
export async function readResult(
  terms: Terms | undefined,
  result: unknown,
  refusalOf: (reason: string) => Error,
): Promise<unknown> {
  if (!terms?.reply) return result;
  try {
    return await parse(terms.reply, result, `does not fit ${quote(terms.name)}`);
  } catch (cause) {
    throw cause instanceof Mismatch ? Object.assign(refusalOf(cause.message), { cause }) : cause;
  }
}
