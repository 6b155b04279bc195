import { compare } from './harness.mjs';

const rate = (scenario, name) => async (bench) => {
  const nats = await bench.peer('nats');
  const theirs = () => bench.load(nats, `nats ${scenario}`);
  return bench.fresh((nestmq) =>
    compare(bench, scenario, () => bench.load(nestmq, scenario), { [name]: theirs }),
  );
};

export const AGAINST_NATS = {
  nats: rate('transient', 'NATS'),
  jetstream: rate('durable', 'JetStream work queue'),
};
