import type { Message } from 'amqplib';
import type { Client } from './scene.js';

let lastId = 0;

/** Calls an operation as any AMQP client would. A refusal rejects with its code and message. */
export function call(client: Client, queue: string, operation: string, request: unknown = {}) {
  const correlationId = String(++lastId);
  const body = Buffer.isBuffer(request) ? request : Buffer.from(JSON.stringify(request));
  // oxlint-disable-next-line typescript/no-explicit-any
  return new Promise<any>((resolve, reject) => {
    const receive = ({ properties, content }: Message) => {
      if (properties.correlationId !== correlationId) return;
      client.off('return', receive);
      const [answer, code] = [JSON.parse(content.toString()), properties.headers?.['x-refusal']];
      if (code) reject(new Error(`${code}: ${answer.message}`));
      else resolve(answer);
    };
    client.setMaxListeners(0).on('return', receive);
    const headers = { 'x-operation': operation };
    client.publish('amq.nestmq.settle', queue, body, { mandatory: true, correlationId, headers });
  });
}
