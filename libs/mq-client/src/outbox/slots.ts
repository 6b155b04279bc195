/** An aborted call keeps its slot for this long. One that never ends must not take it for good. */
const ABORTED_CALL_MS = 60_000;

/** Lets a number of calls run at once, and the others in the order in which they came. */
export class Slots {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  /** A call that is aborted while it waits gives up its place, and rejects with the signal's reason. */
  async run<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--;
    else await this.wait(signal);
    let release!: () => void;
    void new Promise<void>((resolve) => (release = resolve)).then(() => this.passOn());
    const releaseLater = (): void => void setTimeout(release, ABORTED_CALL_MS).unref();
    if (signal.aborted) releaseLater();
    else signal.addEventListener('abort', releaseLater);
    try {
      return await work();
    } finally {
      signal.removeEventListener('abort', releaseLater);
      release();
    }
  }

  private wait(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      this.waiting.add(resolve);
      signal.addEventListener('abort', () => {
        if (this.waiting.delete(resolve)) reject(signal.reason);
      });
    });
  }

  private passOn(): void {
    const [next] = this.waiting;
    if (next && this.waiting.delete(next)) next();
    else this.free++;
  }
}
