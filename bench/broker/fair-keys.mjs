import { pluck, row } from './harness.mjs';

/** The durable rate with fair keys, with few and with many. */
export async function fairKeyRates(bench) {
  const flags = {
    '100 fair keys': '--fair-keys 100',
    '100,000 fair keys': '--fair-keys 100000',
  };
  const [plain, ...others] = await bench.alternate(
    ['', ...Object.values(flags)].map(
      (flag) => () => bench.fresh((broker) => bench.load(broker, `durable ${flag}`.trim())),
    ),
  );
  return Object.keys(flags).flatMap((what, index) =>
    Object.entries({ msgs_per_s: 'messages/s', broker_cpu_us_per_msg: 'µs of CPU a message' }).map(
      ([field, unit]) =>
        row(`durable, ${what}`, unit, pluck(others[index], field), 'plain', pluck(plain, field)),
    ),
  );
}
