import type { Clock } from '../../../../common/clock.js';
import { KIB, MIB } from '../../limits.js';
import { compileSelection, type Selector } from './selection.js';
import type { StreamSelection } from './stream-read.js';

/** A group that waits for messages reads every ten seconds, so a selection that is unused for longer is out of date. */
const MAX_IDLE_MS = 60_000;
/** A selection weighs as much as its text, and a little more for being one. */
const [MAX_WEIGHT, BASE_WEIGHT] = [2 * MIB, KIB];

/**
 * Keeps the selections of a stream's groups compiled. A group sends its selection with every read, which at the end
 * of the stream means for every publish, and a large one takes many milliseconds to compile.
 */
export class SelectorCache {
  /** They are in the order of their last use. */
  private readonly byText = new Map<string, { selector: Selector | undefined; usedAtMs: number }>();
  private weight = 0;

  constructor(private readonly clock: Pick<Clock, 'monotonicMs'>) {}

  get(selection: StreamSelection | undefined): Selector | undefined {
    if (!selection) return undefined;
    const [text, usedAtMs] = [JSON.stringify(selection), this.clock.monotonicMs()];
    const selector = this.byText.get(text)?.selector ?? compileSelection(selection);
    if (!this.byText.delete(text)) this.weight += text.length + BASE_WEIGHT;
    this.byText.set(text, { selector, usedAtMs });
    for (const [oldText, old] of this.byText) {
      if (this.weight <= MAX_WEIGHT && usedAtMs - old.usedAtMs < MAX_IDLE_MS) break;
      this.byText.delete(oldText);
      this.weight -= oldText.length + BASE_WEIGHT;
    }
    return selector;
  }
}
