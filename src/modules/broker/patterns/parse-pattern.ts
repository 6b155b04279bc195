import { END, ESCAPED_ANCHORS, LINE_END, LINE_START, NOT_NEWLINE, otherCase, START } from './characters.js';
import { type Dialect, PatternReader } from './pattern-reader.js';
import { type CharacterSet, type Expression, UnsupportedSyntax } from './syntax.js';

const UNSUPPORTED: ReadonlyArray<readonly [RegExp, string]> = [
  [/\(\*[A-Za-z:]/y, 'a verb such as (*UTF8)'],
  [/\(\?\(/y, 'a conditional group'],
  [/\(\?\|/y, 'a branch reset group'],
  [/\(\?C/y, 'a callout'],
  [/\(\?(?:R|[+-]?\d|&|P>)|\\g[<']/y, 'recursion'],
  [/\[\[:[<>]:\]\]/y, 'a POSIX word boundary'],
];
const QUANTIFIER = /([*+?])|\{(\d+)(,(\d*))?\}/y;
const NAMED_GROUP = /\?P?<([\p{L}_$][\p{L}\p{N}_$]*)>|\?'(\w+)'/uy;
const NAMED_REFERENCE = /\\k<([^>]+)>|\\k'(\w+)'|\\[kg]\{([A-Za-z_]\w*)\}|\(\?P=(\w+)\)/y;
const NUMBERED_REFERENCE = /\\g(-?\d+)|\\g\{(-?\d+)\}/y;

/** Throws an error that names the fault. */
export function parsePattern(
  source: string,
  dialect: Dialect,
  ignoresCase: boolean,
): { expression: Expression; hasReferences: boolean } {
  const parser = new Parser(new PatternReader(source, dialect), new Set(ignoresCase ? ['i'] : []));
  return { expression: parser.whole(), hasReferences: parser.references.length > 0 };
}

class Parser {
  readonly references: Array<() => number> = [];
  private groupCount = 0;
  private readonly groupsByName = new Map<string, number>();

  constructor(
    private readonly reader: PatternReader,
    private flags: ReadonlySet<string>,
  ) {}

  whole(): Expression {
    const expression = this.choice();
    if (this.reader.accept(')')) this.reader.fail("a ')' closes nothing");
    // A reference may come before its group, so it can only be checked now.
    for (const resolve of this.references) resolve();
    return expression;
  }

  private choice(): Expression {
    const parts = [this.sequence()];
    while (this.reader.accept('|')) parts.push(this.sequence());
    return parts.length === 1 ? parts[0]! : { kind: 'choice', parts };
  }

  private sequence(): Expression {
    const { reader } = this;
    const parts: Expression[] = [];
    for (this.skipIgnored(); reader.next !== undefined; this.skipIgnored()) {
      if (!reader.quoting && (reader.next === '|' || reader.next === ')')) break;
      const flags = reader.read(/\(\?([imsxJUX]*)(?:-([imsxJUX]*))?\)/y);
      if (flags) this.setFlags(flags);
      else parts.push(this.repeated(this.atom()));
    }
    return { kind: 'sequence', parts };
  }

  private skipIgnored(): void {
    const { reader } = this;
    while (
      reader.skipQuoteMark() ||
      reader.read(/\(\?#[^)]*\)/y) ||
      (this.flags.has('x') && reader.read(/[\t-\r ]+|#[^\n]*/y))
    );
  }

  private setFlags([, on = '', off = '']: RegExpExecArray): void {
    const foreign = /xx|[JX]/.exec(on)?.[0];
    if (foreign) throw new UnsupportedSyntax(`the flag (?${foreign})`);
    this.flags = new Set([...this.flags, ...on.split('')].filter((flag) => !off.includes(flag)));
  }

  private repeated(body: Expression): Expression {
    const { reader } = this;
    this.skipIgnored();
    const quantifier = reader.read(QUANTIFIER);
    if (!quantifier) return body;
    const [, sign, least, comma, most] = quantifier;
    const min = sign ? Number(sign === '+') : Number(least);
    const max = sign ? (sign === '?' ? 1 : Infinity) : comma ? Number(most || Infinity) : min;
    if (max < min) reader.fail('the numbers of a repetition are out of order');
    if (body.kind === 'anchor') reader.fail('there is nothing to repeat');
    if (reader.accept('+'))
      return { kind: 'atomic', body: { kind: 'repetition', body, min, max, lazy: false } };
    return { kind: 'repetition', body, min, max, lazy: reader.accept('?') !== this.flags.has('U') };
  }

  private atom(): Expression {
    const { reader, flags } = this;
    for (const [form, name] of reader.dialect === 'pcre' ? UNSUPPORTED : [])
      if (reader.read(form)) throw new UnsupportedSyntax(name);
    if (reader.read(QUANTIFIER)) reader.fail('there is nothing to repeat');
    const reference = this.reference();
    if (reference) return reference;
    if (reader.accept('(')) return this.group();
    if (reader.accept('[')) return this.character(reader.characterClass(flags.has('i')));
    if (reader.accept('.')) return this.character(flags.has('s') ? () => true : NOT_NEWLINE);
    if (reader.accept('^')) return flags.has('m') ? LINE_START : START;
    if (reader.accept('$')) return flags.has('m') ? LINE_END : END;
    const anchor = reader.read(/\\([AZzbB])/y);
    if (anchor) return ESCAPED_ANCHORS.get(anchor[1]!)!;
    return this.character(reader.accept('\\') ? reader.escape() : reader.take().charCodeAt(0));
  }

  private character(wanted: number | CharacterSet): Expression {
    if (typeof wanted !== 'number') return { kind: 'character', set: wanted };
    const other = this.flags.has('i') ? otherCase(wanted) : wanted;
    const literal = other === wanted ? String.fromCharCode(wanted) : undefined;
    return { kind: 'character', set: (code) => code === wanted || code === other, literal };
  }

  /** Reads what follows a `(`. */
  private group(): Expression {
    const { reader } = this;
    const look = reader.read(/\?(<?)([=!])/y);
    if (look) return { kind: 'look', behind: look[1] === '<', negated: look[2] === '!', body: this.body() };
    if (reader.accept('?>')) return { kind: 'atomic', body: this.body() };
    const flags = reader.read(/\?([imsxJUX]*)(?:-([imsxJUX]*))?:/y);
    if (flags) return this.body(flags);
    const group = ++this.groupCount;
    const name = firstCapture(reader.read(NAMED_GROUP));
    if (name === undefined && reader.accept('?')) reader.fail("an unknown flag or group follows '(?'");
    if (name !== undefined && this.groupsByName.has(name)) reader.fail('two groups have the same name');
    if (name !== undefined) this.groupsByName.set(name, group);
    return { kind: 'capture', group, body: this.body() };
  }

  /** A flag that is set within a group holds until the group ends. */
  private body(flags?: RegExpExecArray): Expression {
    const outer = this.flags;
    if (flags) this.setFlags(flags);
    const body = this.choice();
    if (!this.reader.accept(')')) this.reader.fail("a '(' is never closed");
    this.flags = outer;
    return body;
  }

  private reference(): Expression | undefined {
    const { reader } = this;
    const target = this.referenceTarget();
    if (target === undefined) return undefined;
    const group = (): number => {
      const number = typeof target === 'number' ? target : (this.groupsByName.get(target) ?? 0);
      if (number >= 1 && number <= this.groupCount) return number;
      return reader.fail('it refers to a group that does not exist');
    };
    this.references.push(group);
    return { kind: 'reference', group, ignoresCase: this.flags.has('i') };
  }

  private referenceTarget(): number | string | undefined {
    const { reader, groupCount } = this;
    const isPcre = reader.dialect === 'pcre';
    const name =
      isPcre || this.groupsByName.size > 0 ? firstCapture(reader.read(NAMED_REFERENCE)) : undefined;
    if (name !== undefined) return name;
    const number = isPcre ? firstCapture(reader.read(NUMBERED_REFERENCE)) : undefined;
    if (number !== undefined) return Number(number) + (number.startsWith('-') ? groupCount + 1 : 0);
    // A number beyond the groups is a character in octal, except that PCRE takes no single digit for one.
    const digits = Number(reader.read(/(?=\\([1-9]\d*))/y)?.[1] ?? Infinity);
    if (digits > Math.max(groupCount, isPcre ? 9 : 0)) return undefined;
    reader.read(/\\\d+/y);
    return digits;
  }
}

function firstCapture(found: RegExpExecArray | undefined): string | undefined {
  return found?.slice(1).find((capture) => capture !== undefined);
}
