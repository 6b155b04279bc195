// Prints the rate at QoS 1: node throughput.mjs URL SECONDS WARM_UP_SECONDS clean|persistent
import { measureThroughput } from './load.mjs';

const [url, seconds, warmUp, session] = process.argv.slice(2);
const rate = await measureThroughput({ url }, session === 'persistent', Number(seconds), Number(warmUp));
console.log(JSON.stringify({ msgs_per_s: Math.round(rate) }));
