import { opendir, readFile } from 'node:fs/promises';
import { figure } from './families.js';

/** Only Linux tells these. A process that has run out of descriptors cannot read them, and is scraped without. */
export async function fileDescriptorMetrics(): Promise<string> {
  try {
    const max = /^Max open files +(\d+)/m.exec(await readFile('/proc/self/limits', 'utf8'))![1];
    let open = 0;
    for await (const _ of await opendir('/proc/self/fd', { bufferSize: 1024 })) open++;
    return (
      figure('process_open_fds', 'Open files and sockets.', open) +
      figure('process_max_fds', 'The limit on open files and sockets.', Number(max))
    );
  } catch {
    return '';
  }
}
