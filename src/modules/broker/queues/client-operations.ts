// One line here lets any AMQP client call a `QueueOperation`. Those that only nodes call are left out.
export {
  AWAIT_JOB,
  CANCEL_JOB,
  DESCRIBE_PARENT,
  JOB_STATUS,
  LIST_CHILDREN,
  LIST_JOBS,
} from './features/jobs/job-operations.js';
export {
  DELETE_SCHEDULE,
  GET_SCHEDULE,
  LIST_SCHEDULES,
  RUN_SCHEDULE,
} from './features/schedules/schedule-operations.js';
export { LOCATE_IN_STREAM } from './stream/stream-operations.js';
export { LIST_FAIR_KEYS, READ_LIMITS } from './features/limits/limit-operations.js';
