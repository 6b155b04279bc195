import { describe, expect, it } from '@jest/globals';
import { firstTickAtMs, timetableOf } from './timetables.js';

const DAY_MS = 86_400_000;

function ticks(cron: string, timeZone: string, from: string, count: number) {
  const timetable = timetableOf({ cron, timeZone });
  let atMs = Date.parse(from);
  return Array.from({ length: count }, () =>
    new Date((atMs = timetable.next(atMs))).toISOString().slice(5, 19),
  );
}

describe('a cron expression', () => {
  it('has five or six fields, and names local times', () => {
    expect(ticks('0 2 * * *', 'Europe/Berlin', '2027-01-01T01:00Z', 1)).toEqual(['01-02T01:00:00']);
    expect(ticks('*/20 0 9 * * MON', 'Asia/Kolkata', '2027-01-01T00:00Z', 4)).toEqual([
      '01-04T03:30:00',
      '01-04T03:30:20',
      '01-04T03:30:40',
      '01-11T03:30:00',
    ]);
    expect(ticks('0 0 L * *', 'UTC', '2028-02-01T00:00Z', 1)).toEqual(['02-29T00:00:00']);
    expect(ticks('@weekly', 'UTC', '2027-01-01T00:00Z', 1)).toEqual(['01-03T00:00:00']);
    expect(ticks('5/30 * * * *', 'UTC', '2027-01-01T00:00Z', 2)).toEqual([
      '01-01T00:05:00',
      '01-01T00:35:00',
    ]);
  });

  it.each([
    ['30 2 * * *', ['03-28T01:00:00', '03-29T00:30:00']],
    ['0 */2 * * *', ['03-28T01:00:00', '03-28T02:00:00']],
    ['*/30 2,3 * * *', ['03-28T01:00:00', '03-28T01:30:00']],
  ])('%s fires once, when the clocks skip its time', (cron, expected) => {
    expect(ticks(cron, 'Europe/Berlin', '2027-03-27T23:30Z', 2)).toEqual(expected);
  });

  it.each([
    ['30 2 * * *', ['10-31T00:30:00', '11-01T01:30:00']],
    ['0 */2 * * *', ['10-31T00:00:00', '10-31T03:00:00']],
    ['0 0-23 * * *', ['10-31T00:00:00', '10-31T02:00:00']],
    ['*/30 2 * * *', ['10-31T00:00:00', '10-31T00:30:00', '11-01T01:00:00']],
  ])('%s fires once, when the clocks repeat its time', (cron, expected) => {
    expect(ticks(cron, 'Europe/Berlin', '2027-10-30T23:30Z', expected.length)).toEqual(expected);
  });

  it('does not fire again when it is declared during the repeat', () => {
    expect(ticks('30 2 * * *', 'Europe/Berlin', '2027-10-31T01:10Z', 1)).toEqual(['11-01T01:30:00']);
  });

  it('fires once where the clocks move by half an hour', () => {
    const zone = 'Australia/Lord_Howe';
    expect(ticks('45 1 * * *', zone, '2027-04-03T14:00Z', 2)).toEqual(['04-03T14:45:00', '04-04T15:15:00']);
    expect(ticks('15 2 * * *', zone, '2027-10-02T14:00Z', 2)).toEqual(['10-02T15:30:00', '10-03T15:15:00']);
  });

  it.each(['0 * * * *', '0 0 */1 * * *', '@hourly'])('%s fires in both of the repeated hours', (cron) => {
    expect(ticks(cron, 'Europe/Berlin', '2027-10-30T23:30Z', 2)).toEqual([
      '10-31T00:00:00',
      '10-31T01:00:00',
    ]);
  });

  it('keeps its pace through both changes, if its hour is a wildcard', () => {
    expect(ticks('30 * * * *', 'Europe/Berlin', '2027-10-31T00:00Z', 3)).toEqual([
      '10-31T00:30:00',
      '10-31T01:30:00',
      '10-31T02:30:00',
    ]);
    expect(ticks('30 * * * *', 'Europe/Berlin', '2027-03-28T00:00Z', 2)).toEqual([
      '03-28T00:30:00',
      '03-28T01:30:00',
    ]);
  });

  it.each(['30 2 * * *', '*/20 9-17 * * MON-FRI', '10,40 7 */6 1-20 * *', '0 * * * *'])(
    '%s counts a long outage as stepping through it does',
    (cron) => {
      const timetable = timetableOf({ cron, timeZone: 'America/New_York' });
      const firstAtMs = timetable.next(Date.parse('2027-04-03T11:11Z'));
      for (let count = 1, atMs = firstAtMs; atMs < firstAtMs + 45 * DAY_MS; count++) {
        const nextAtMs = timetable.next(atMs);
        if (count % 41 === 0)
          for (const untilMs of [atMs, nextAtMs - 1])
            expect(timetable.span(firstAtMs, untilMs)).toMatchObject({ count, lastAtMs: atMs });
        atMs = nextAtMs;
      }
    },
  );

  it('counts a year of seconds', () => {
    const firstAtMs = Date.parse('2027-01-01T00:00Z');
    expect(timetableOf({ cron: '* * * * * *' }).span(firstAtMs, firstAtMs + 365 * DAY_MS - 1)).toMatchObject({
      count: 365 * 86_400,
      lastAtMs: firstAtMs + 365 * DAY_MS - 1000,
    });
  });

  it.each([
    [{ cron: '0 2 * *' }, 'is no cron expression'],
    [{ cron: '0 0 2 * * * 2030' }, 'is no cron expression'],
    [{ cron: '2030-01-01T00:00:00' }, 'is no cron expression'],
    [{ cron: '0 25 * * *' }, 'hour: 25'],
    [{ cron: '0 0 30 2 *' }, 'a day that never comes'],
    [{ cron: '0 2 * * *', timeZone: 'Europe/Atlantis' }, "'Europe/Atlantis' is no known time zone"],
  ])('is refused as %j', (timing, problem) => {
    expect(() => firstTickAtMs(timing, Date.parse('2027-01-01T00:00Z'))).toThrow(problem);
  });
});
