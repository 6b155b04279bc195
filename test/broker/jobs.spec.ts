import { describe, expect, test } from '@jest/globals';
import { call } from './operations.js';
import { scene } from './scene.js';

describe('an operation', () => {
  test('is refused with its cause, and the channel stays open', async () => {
    const { client } = await scene();
    await expect(call(client, 'q', 'job.guess')).rejects.toThrow(
      "NOT_IMPLEMENTED: there is no operation 'job.guess'",
    );
    await expect(call(client, 'gone', 'job.status', { id: 'a' })).rejects.toThrow(
      "NOT_FOUND: no queue 'gone'",
    );
    await expect(call(client, 'q', 'job.status', { id: [] })).rejects.toThrow('PRECONDITION_FAILED: id:');
    await expect(call(client, 'q', 'job.status', Buffer.from('{'))).rejects.toThrow('is no JSON');
    await expect(call(client, 'q', 'job.status', Buffer.alloc(2 ** 21))).rejects.toThrow('may have 1048576');
    await client.checkQueue('q');
  });
});
