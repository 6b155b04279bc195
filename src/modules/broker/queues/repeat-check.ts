import type { Directives } from './queue-handle.js';
import type { OperationName } from './queue-operation.js';

/** Says whether a queue would drop a publish as a repeat. A confirm cannot tell, since a repeat counts as accepted. */
export const IS_REPEAT: OperationName<Pick<Directives, 'dedupId' | 'job'>, boolean> = {
  name: 'publish.is-repeat',
};
