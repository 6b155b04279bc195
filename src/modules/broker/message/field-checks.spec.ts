import { expect, test } from '@jest/globals';
import { identifier, text } from './field-checks.js';

test.each([
  ['a', 12],
  ['é', 6],
  ['€', 4],
  ['😀', 3],
])('12 bytes hold %s %i times', (character, count) => {
  const [longest, tooLong] = [character.repeat(count), character.repeat(count + 1)];
  for (const check of [text(12), identifier(12)])
    expect([check.parse(longest), check.parse(tooLong)]).toEqual([longest, undefined]);
});
