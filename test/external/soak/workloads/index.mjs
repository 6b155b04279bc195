// A workload is a function of a round. It is named after the function, with hyphens.
import * as churn from './churn.mjs';
import * as deadLetters from './dead-letters.mjs';
import * as features from './features.mjs';
import * as http from './http.mjs';
import * as jobs from './jobs.mjs';
import * as large from './large.mjs';
import * as lasting from './lasting.mjs';
import * as limits from './limits.mjs';
import * as many from './many.mjs';
import * as mqtt from './mqtt.mjs';
import * as mqttExtremes from './mqtt-extremes.mjs';
import * as queues from './queues.mjs';
import * as routing from './routing.mjs';
import * as schedules from './schedules.mjs';
import * as stomp from './stomp.mjs';
import * as streams from './streams.mjs';

function named(...modules) {
  const hyphenated = (name) => name.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return Object.fromEntries(modules.flatMap(Object.entries).map(([name, play]) => [hyphenated(name), play]));
}

/** These have one round, which lasts for the whole run. */
export const LASTING = named(lasting);
/** Two of these run at a time. */
export const EVERYDAY = named(
  queues,
  deadLetters,
  features,
  limits,
  jobs,
  schedules,
  streams,
  routing,
  churn,
  mqtt,
  stomp,
  http,
);
/** One of these runs at a time, beside the others. */
export const EXTREME = named(large, many, mqttExtremes);
export const WORKLOADS = { ...LASTING, ...EVERYDAY, ...EXTREME };
