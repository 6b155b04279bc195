import { preconditionFailed } from '../../broker-error.js';
import { compileFilter } from '../../exchanges/filter/compile-filter.js';
import type { Message } from '../../message/message.js';
import { StepBudget } from '../../step-budget.js';
import { identifierHeader } from '../entry.js';
import type { ContentQuery, MessageSelector } from '../queue-handle.js';
import { failureOf, originOf } from './dead-letters/death-headers.js';

/** A search may take as many steps for one message as its routing may. */
const MAX_STEPS_PER_MESSAGE = 1_500_000;
/** `Buffer.indexOf` takes linear time only for so short a text. */
const ANCHOR_BYTES = 200;
const STEPS_PER_COMPARISON = 10;
const BYTES_PER_STEP = 64;

class SearchBudget extends StepBudget {
  protected override refusal(): Error {
    return preconditionFailed(`the search takes over ${this.limit} steps for one message; simplify it`);
  }
}

type Test = (message: Message, budget: StepBudget) => boolean;

/** Tests messages against all of a request but its ids. */
export class MessageMatcher {
  /** The work so far, by which a caller knows when to let others have a turn. */
  steps = 0;
  private readonly tests: Test[] = [];

  /** Throws `PRECONDITION_FAILED` for a filter that is malformed. */
  constructor({
    messageId,
    key,
    error,
    content = {},
  }: MessageSelector & { readonly content?: ContentQuery }) {
    const { text, filter, failedIn } = content;
    const { tests } = this;
    if (messageId !== undefined) tests.push((message) => message.messageId() === messageId);
    if (key !== undefined) tests.push((message) => identifierHeader(message, 'x-key') === key);
    if (error !== undefined) tests.push((message) => (failureOf(message) ?? '') === error);
    if (text) tests.push(bodyHolds(Buffer.from(text)));
    if (failedIn !== undefined) tests.push((message) => originOf(message.headers()) === failedIn);
    if (filter === undefined) return;
    const accepts = compileFilter(filter);
    tests.push((message, budget) => accepts(message.headers(), budget));
  }

  /** Throws `PRECONDITION_FAILED` if it cannot tell in time, since either answer might be wrong. */
  matches(message: Message): boolean {
    const budget = new SearchBudget(MAX_STEPS_PER_MESSAGE);
    const matches = this.tests.every((test) => test(message, budget));
    this.steps += budget.spent;
    return matches;
  }
}

function bodyHolds(text: Buffer): Test {
  const anchor = text.subarray(0, ANCHOR_BYTES);
  return (message, budget) => {
    const pieces = message.bodyPieces();
    const body = pieces.length === 1 ? pieces[0]! : message.body();
    for (let at = body.indexOf(anchor); at >= 0; at = body.indexOf(anchor, at + 1)) {
      if (text.equals(body.subarray(at, at + text.length))) return true;
      budget.spend(STEPS_PER_COMPARISON + text.length / BYTES_PER_STEP);
    }
    return false;
  };
}
