import { readFileSync } from 'node:fs';

const PAGE = new URL('../../../docs/http-api-gaps.md', import.meta.url);

const kindOf = (value) => (Array.isArray(value) ? 'list' : typeof value);
const quoted = (cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, text]) => text);

/** The fields that the page lists as absent, each with what it is absent from and a reason. */
export function readGaps() {
  const rows = readFileSync(PAGE, 'utf8')
    .split('\n')
    .map((line) => line.split('|').map((cell) => cell.trim()))
    .filter(([, , fields, reason]) => fields?.startsWith('`') && reason);
  return rows.flatMap(([, subjects, fields]) =>
    quoted(fields).map((field) => ({
      field,
      subjects: subjects.split(', '),
      pattern: new RegExp(`^${field.replaceAll('.', '\\.').replaceAll('*', '[^.]*')}(_details)?$`),
    })),
  );
}

/**
 * Yields `[path, problem]` wherever RabbitMQ's answer has something that ours lacks. Ours may have more.
 * Unless `comparesValues`, only JSON types count, and the items of a list may come in any number.
 */
export function* differences(theirs, ours, comparesValues, path = []) {
  const at = path.join('.');
  if (ours === undefined) return yield [at, 'is absent'];
  if (!comparesValues && (theirs === null || ours === null)) return;
  if (kindOf(theirs) !== kindOf(ours)) return yield [at, `is ${show(ours)}, not like ${show(theirs)}`];
  if (Array.isArray(theirs)) {
    if (comparesValues && theirs.length !== ours.length)
      return yield [at, `is ${show(ours)}, not ${show(theirs)}`];
    for (const item of theirs) {
      const partner = closest(item, ours, comparesValues);
      if (partner === undefined) yield [at, `is empty, not like ${show(theirs)}`];
      else yield* differences(item, partner, comparesValues, path);
    }
  } else if (typeof theirs === 'object' && theirs !== null && ours !== null) {
    for (const [name, value] of Object.entries(theirs))
      yield* differences(value, ours[name], comparesValues, [...path, name]);
  } else if (comparesValues && theirs !== ours) yield [at, `is ${show(ours)}, not ${show(theirs)}`];
}

function closest(item, candidates, comparesValues) {
  const distance = (other) => [...differences(item, other, comparesValues)].length;
  const namesake = candidates.find((other) => item?.name !== undefined && other.name === item.name);
  return namesake ?? candidates.toSorted((left, right) => distance(left) - distance(right))[0];
}

function show(value) {
  return JSON.stringify(value).slice(0, 200);
}
