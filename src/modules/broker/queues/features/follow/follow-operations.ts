import type { OperationName } from '../../queue-operation.js';
import type { StreamStart } from '../../stream/stream-read.js';
import type { SeekPreview, SeekResult } from './follow-status.js';

// No client calls these directly, because they need a permission on the stream too.

/** Answers once the group's first position is on disk. */
export const START_FOLLOWING: OperationName<null, null> = { name: 'follow.start' };

export const SEEK: OperationName<{ from: StreamStart }, SeekResult> = { name: 'follow.seek' };

export const PREVIEW_SEEK: OperationName<{ from: StreamStart }, SeekPreview> = {
  name: 'follow.preview-seek',
};
