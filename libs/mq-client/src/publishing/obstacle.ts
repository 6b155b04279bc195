import type { Connection } from '../connection/connection.js';
import { hasCapability } from '../connection/extensions.js';
import { JOB_ID_HEADER, type Outgoing } from './outgoing.js';

/** Why this broker cannot be given the message, as far as that is known without asking it. */
export function obstacleTo(
  { extension, body, properties }: Outgoing,
  { extended, maxMessageBytes, model }: Connection,
): string | undefined {
  if (extension && !extended) return `${extension} needs NestMQ, and this broker is another`;
  if (JOB_ID_HEADER in properties.headers && !hasCapability(model, 'nestmq.jobs'))
    return `${extension} needs a later version of NestMQ`;
  if (extension === 'fairKey' && !hasCapability(model, 'nestmq.limits'))
    return 'fairKey needs a later NestMQ';
  if (body.length > maxMessageBytes)
    return `its ${body.length} bytes are over the limit of ${maxMessageBytes}`;
  return undefined;
}
