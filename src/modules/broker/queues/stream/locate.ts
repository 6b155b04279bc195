import type { QueueHandle } from '../queue-handle.js';
import type { StreamPage, StreamStart } from './stream-read.js';

/** Finds a place in a stream on any node. The page has its offset and the time of the message there, and no message. */
export function locate(stream: QueueHandle, from: StreamStart): Promise<StreamPage> {
  return stream.readStream({ from, maxMessages: 0, maxBytes: 0, findsHead: true });
}
