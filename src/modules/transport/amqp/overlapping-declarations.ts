import { Deferred } from '../../../common/deferred.js';
import { methodId } from './methods.js';

const DECLARATIONS: readonly number[] = [methodId('queue.declare'), methodId('queue.bind')];

export function isDeclaration(id: number): boolean {
  return DECLARATIONS.includes(id);
}

/**
 * The declarations that a connection's channels have under way. All other input waits for them, but those of other
 * channels may begin, so that they share a commit. The topology takes them in the order in which they came.
 */
export class OverlappingDeclarations {
  private readonly channels = new Set<number>();
  private readonly allDone = new Deferred<void>();

  /** `finished` is called once none is under way, after which no more can be added. */
  constructor(private readonly finished: () => void) {}

  get done(): Promise<void> {
    return this.allDone.promise;
  }

  admits(channel: number, id: number): boolean {
    return isDeclaration(id) && !this.channels.has(channel);
  }

  /** `step` must not reject. */
  add(channel: number, step: Promise<void>): void {
    this.channels.add(channel);
    void step.then(() => {
      this.channels.delete(channel);
      if (this.channels.size > 0) return;
      this.finished();
      this.allDone.resolve();
    });
  }
}
