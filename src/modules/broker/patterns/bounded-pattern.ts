import { errorMessage } from '../../../common/error-message.js';
import { preconditionFailed } from '../broker-error.js';
import { quote } from '../quote.js';
import { StepBudget } from '../step-budget.js';
import { Matcher } from './matcher.js';
import { parsePattern } from './parse-pattern.js';
import type { Dialect } from './pattern-reader.js';
import { UnsupportedSyntax } from './syntax.js';

const MAX_PATTERN_CHARS = 4096;
export const MAX_PATTERN_STEPS = 250_000;

/**
 * A user's regular expression over names, in PCRE's syntax. JavaScript's own engine lacks much of that syntax,
 * and can only be stopped by a timer; those that take linear time lack the lookahead of `^(?!amq\.)`.
 */
export class BoundedPattern {
  private matcher: Matcher | Error | undefined = undefined;

  /** This takes any text, and compiles it at its first use, so that whatever is stored can be loaded. */
  constructor(readonly source: string) {}

  /** For a pattern that a user has just given. Throws `PRECONDITION_FAILED`, naming the fault. */
  static checked(source: string, { ignoresCase = false }: { ignoresCase?: boolean } = {}): BoundedPattern {
    const pattern = new BoundedPattern(source);
    try {
      if (source.length > MAX_PATTERN_CHARS) throw new Error(`over ${MAX_PATTERN_CHARS} characters`);
      pattern.matcher = compile(source, false, ignoresCase);
    } catch (error) {
      throw preconditionFailed(`invalid pattern ${quote(source.slice(0, 80))}: ${errorMessage(error)}`);
    }
    return pattern;
  }

  /** Gives an error, for the caller to report, if the pattern cannot be decided for this name. */
  matches(name: string, budget: StepBudget = new StepBudget(MAX_PATTERN_STEPS)): boolean | Error {
    try {
      this.matcher ??= compile(this.source, true);
      return this.matcher instanceof Error ? this.matcher : this.matcher.test(name, budget);
    } catch (cause) {
      const subject = `the pattern ${quote(this.source.slice(0, 80))}`;
      const error = new Error(`${subject} cannot be matched: ${errorMessage(cause)}`);
      this.matcher ??= error;
      return error;
    }
  }
}

/** What PCRE rejects is read as JavaScript. So is a stored pattern that would be refused today. */
function compile(source: string, isStored: boolean, ignoresCase: boolean = false): Matcher {
  try {
    return compileAs(source, 'pcre', ignoresCase);
  } catch (error) {
    if ((error instanceof UnsupportedSyntax && !isStored) || !isJavaScript(source)) throw error;
    return compileAs(source, 'javascript', ignoresCase);
  }
}

function compileAs(source: string, dialect: Dialect, ignoresCase: boolean): Matcher {
  const { expression, hasReferences } = parsePattern(source, dialect, ignoresCase);
  return new Matcher(expression, hasReferences);
}

function isJavaScript(source: string): boolean {
  try {
    RegExp(source);
    return true;
  } catch {
    return false;
  }
}
