import { setImmediate } from 'node:timers/promises';
import type { Steps } from '../../common/pacer.js';
import { preconditionFailed } from '../broker/broker-error.js';

const MAX_NESTING = 128;
/** No field table that fits in a frame has more. */
const MAX_FIELDS = 65_536;
const STEPS_IN_TURN = 2000;
const BLANKS = /[ \t\r\n]*/y;
const BARE_VALUE = /[\w.+-]*/y;

/**
 * Reads JSON over many turns of the event loop, where `JSON.parse` would hold it for up to a second. It follows
 * only the brackets itself, and leaves each string and number to `JSON.parse`.
 */
export class LargeJson {
  private at = 0;
  private valueCount = 0;
  private stepCount = 0;

  constructor(
    private readonly text: string,
    private readonly maxValues: number,
    private readonly exactIntegers: boolean = false,
  ) {}

  async parse(): Promise<unknown> {
    const steps = this.whole();
    for (let step = steps.next(); ; step = steps.next()) {
      if (step.done) return step.value;
      await setImmediate();
    }
  }

  private get isDue(): boolean {
    return ++this.stepCount % STEPS_IN_TURN === 0;
  }

  private *whole(): Steps<unknown> {
    yield;
    const value = yield* this.value(0);
    return this.peek() === undefined ? value : yield* this.fail('end of file expected');
  }

  private *value(depth: number): Steps<unknown> {
    if (++this.valueCount > this.maxValues)
      throw preconditionFailed(`the JSON has more than ${this.maxValues} values`);
    if (depth > MAX_NESTING) yield* this.fail('it is nested too deeply');
    if (this.isDue) yield;
    if (this.accept('[')) return yield* this.array(depth);
    return yield* this.accept('{') ? this.object(depth) : this.scalar();
  }

  private *array(depth: number): Steps<unknown> {
    const items: unknown[] = [];
    while (!this.accept(']')) {
      if (items.length > 0 && !this.accept(',')) yield* this.fail('comma expected');
      items.push(yield* this.value(depth + 1));
    }
    return items;
  }

  private *object(depth: number): Steps<unknown> {
    const fields: Array<[string, unknown]> = [];
    while (!this.accept('}')) {
      if (fields.length > 0 && !this.accept(',')) yield* this.fail('comma expected');
      if (fields.length === MAX_FIELDS)
        throw preconditionFailed(`a JSON object has more than ${MAX_FIELDS} fields`);
      if (this.peek() !== '"') yield* this.fail('property name expected');
      const name = (yield* this.scalar()) as string;
      if (!this.accept(':')) yield* this.fail('colon expected');
      fields.push([name, yield* this.value(depth + 1)]);
    }
    return Object.fromEntries(fields);
  }

  private *scalar(): Steps<unknown> {
    const end = this.peek() === '"' ? yield* this.endOfString() : this.endOf(BARE_VALUE);
    try {
      const source = this.text.slice(this.at, end);
      const value: unknown = JSON.parse(source);
      this.at = end;
      return this.exactIntegers && typeof value === 'number' ? exactly(value, source) : value;
    } catch {
      return yield* this.fail('value expected');
    }
  }

  private *endOfString(): Steps<number> {
    const { text } = this;
    for (let quote = this.at; (quote = text.indexOf('"', quote + 1)) >= 0;) {
      let backslashes = 0;
      while (text[quote - backslashes - 1] === '\\') backslashes++;
      if (backslashes % 2 === 0) return quote + 1;
      if (this.isDue) yield;
    }
    return yield* this.fail('unexpected end of string');
  }

  private endOf(form: RegExp): number {
    form.lastIndex = this.at;
    form.test(this.text);
    return form.lastIndex;
  }

  private peek(): string | undefined {
    this.at = this.endOf(BLANKS);
    return this.text[this.at];
  }

  private accept(symbol: string): boolean {
    const found = this.peek() === symbol;
    if (found) this.at++;
    return found;
  }

  private *fail(problem: string): Steps<never> {
    let [line, lineStart] = [1, 0];
    for (let end; (end = this.text.indexOf('\n', lineStart)) >= 0 && end < this.at; line++) {
      lineStart = end + 1;
      if (this.isDue) yield;
    }
    throw preconditionFailed(`not JSON: ${problem} at line ${line}, column ${this.at - lineStart + 1}`);
  }
}

/** Beyond 64 bits, an integer stays a `number` if that is how a `number` is written, as 1e20 is. */
function exactly(value: number, source: string): number | bigint {
  if (Number.isSafeInteger(value) || !/^-?\d{1,100}$/.test(source)) return value;
  const integer = BigInt(source);
  return BigInt.asIntN(64, integer) !== integer && String(value) === source ? value : integer;
}
