import { RpcException } from '@nestjs/microservices';
import { invalid } from '../checks.js';
import type { Delivery } from '../consuming/delivery.js';
import { type Failure, unacceptable, unmatched } from '../consuming/failure.js';
import { MqDefer, MqReject, MqRetry } from '../errors.js';
import { andThen, isPending, type MaybePromise } from '../maybe-promise.js';
import { messageOf, quote } from '../text.js';
import { type Terms, VERSION_HEADER } from './contract.js';
import { Mismatch, parse } from './schema.js';

type Headers = Readonly<Record<string, unknown>>;

/** Why this instance cannot read a message of that version, if it cannot. */
export function versionFailure({ name, version, upgrade }: Terms, headers: Headers): Failure | undefined {
  const given = versionOf(headers);
  if (given === version || Object.hasOwn(upgrade, given)) return undefined;
  if (!Number.isInteger(given) || given < 1)
    return unacceptable(invalid(VERSION_HEADER, 'a whole number from 1', headers[VERSION_HEADER]).message);
  const subject = `the message is version ${given} of ${quote(name)}`;
  return given > version
    ? unmatched(`${subject}, and this instance knows only version ${version}`)
    : unacceptable(`${subject}, from which no upgrade leads to version ${version}`);
}

/** Replaces each payload by the schema's output, or else fails its delivery. Gives the deliveries that are left. */
export async function admit(terms: Terms, deliveries: readonly Delivery[]): Promise<Delivery[]> {
  for (const delivery of deliveries) {
    try {
      const payload = readPayload(terms, delivery.payload, delivery.headers);
      delivery.payload = isPending(payload) ? await payload : payload;
    } catch (error) {
      delivery.fail(payloadFailure(error));
    }
  }
  return deliveries.filter(({ failure, timedOut }) => !failure && !timedOut);
}

/** Brings a payload forward from a version that `versionFailure` accepts, and gives the schema's output. */
export function readPayload(terms: Terms, payload: unknown, headers: Headers): MaybePromise<unknown> {
  const { name, schema, version } = terms;
  const given = versionOf(headers);
  const subject = given === version ? 'the payload' : `the payload, upgraded from version ${given},`;
  const upgraded = given === version ? payload : upgradeFrom(given, terms, payload);
  return andThen(upgraded, (current) => parse(schema, current, `${subject} does not fit ${quote(name)}`));
}

/** Nothing has checked an old payload, so a bad one shows as an upgrade's `TypeError`, which alone names no place. */
async function upgradeFrom(
  given: number,
  { name, version, upgrade }: Terms,
  payload: unknown,
): Promise<unknown> {
  for (let from = given; from < version; from++) {
    try {
      payload = await upgrade[from]!(payload);
    } catch (cause) {
      if ([MqReject, MqRetry, MqDefer].some((verdict) => cause instanceof verdict)) throw cause;
      throw new Error(`the upgrade of ${quote(name)} from version ${from} failed: ${messageOf(cause)}`, {
        cause,
      });
    }
  }
  return payload;
}

/** A schema or an upgrade that throws, as one may that asks a database, fails the attempt as a handler would. */
function payloadFailure(error: unknown): Failure {
  if (!(error instanceof Mismatch)) return { error };
  return { error: new RpcException({ message: error.message, issues: error.issues }), invalid: true };
}

/** STOMP and MQTT clients can send a header only as text. */
function versionOf(headers: Headers): number {
  const given = headers[VERSION_HEADER] ?? 1;
  if (typeof given === 'number') return given;
  return typeof given === 'string' || Buffer.isBuffer(given) ? Number(given.toString()) : Number.NaN;
}
