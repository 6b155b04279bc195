import { z } from 'zod';
import { operation } from '../../queue-operation.js';

export const JOB_STATUS = operation<null>()({
  name: 'job.status',
  permission: 'read',
  request: z.strictObject({ id: z.string().min(1).max(255) }),
});
