// One line here adds a `ComponentKind`, with its operations. They recover in the alphabetical order of these names.
export { deduplication } from './deduplication/deduplication.js';
export { following } from './follow/follower.js';
export { jobs } from './jobs/jobs-component.js';
export { limits } from './limits/limit-reports.js';
export { redrives } from './dead-letters/redrives.js';
export { schedules } from './schedules/schedules.js';
