import { createHash } from 'node:crypto';
import { Random } from '../../../simulation/random.js';
import { EventLoop } from './event-loop.js';
import { SimulatedNetwork } from './network.js';

/** All that happens in a run. Two runs with the same digest took the same steps at the same times. */
class Trace {
  private readonly hash = createHash('sha256');

  constructor(
    private readonly loop: EventLoop,
    private readonly print: ((line: string) => void) | undefined,
  ) {}

  note(who: string, what: string) {
    const line = `${(this.loop.nowMs / 1000).toFixed(3)} ${who}: ${what}`;
    this.hash.update(line);
    this.print?.(line);
  }

  statement(who: string, sql: string, error: string | undefined) {
    const start = sql.slice(0, 120).replaceAll(/\s+/g, ' ');
    this.note(who, `SQL ${start}${error ? ` FAILS: ${error}` : ''}`);
  }

  digest() {
    return this.hash.digest('hex').slice(0, 16);
  }
}

/** What all parts of one run share. */
export class Scene {
  readonly loop = new EventLoop();
  readonly random: Random;
  readonly network: SimulatedNetwork;
  readonly trace: Trace;
  readonly tally = {
    faults: 0,
    overlapping: 0,
    leasesEnded: 0,
    confirmed: 0,
    refused: 0,
    delivered: 0,
    streamed: 0,
    seeks: 0,
    missed: 0,
    statements: 0,
    simulatedMs: 0,
  };

  constructor(seed: number, print?: (line: string) => void) {
    this.random = new Random(seed);
    this.network = new SimulatedNetwork(this.loop, this.random);
    this.trace = new Trace(this.loop, print);
  }
}
