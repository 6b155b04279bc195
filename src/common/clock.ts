export interface Timer {
  cancel(): void;
}

/** Time and turns of the event loop are handed in, so that tests can move and replay them. */
export abstract class Clock {
  /** Only a clock that a test can move has this. It is how far that has moved it in all. */
  declare readonly skippedMs?: number;

  /** Milliseconds since 1970. It jumps when someone sets the system's time. */
  abstract wallMs(): number;
  /** Milliseconds from any origin. It never jumps. */
  abstract monotonicMs(): number;
  /** May fire early, as a very long one does, so callers check the time. It keeps no process alive. */
  abstract setTimer(delayMs: number, callback: () => void): Timer;
  /** Runs `callback` after the input that is waiting now has been handled. */
  abstract defer(callback: () => void): void;
}
