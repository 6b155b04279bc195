// One line here lets any AMQP client call a `QueueOperation`. Those that only nodes call are left out.
export { JOB_STATUS } from './features/jobs/job-operations.js';
