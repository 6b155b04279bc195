import assert from 'node:assert/strict';
import { idAt } from './format/records.js';
import type { Journal } from './journal/journal.js';
import type { PendingRun } from './journal/pending-run.js';
import type { QueueFolder } from './queue-folder.js';
import type { Repository } from './repository.js';
import type { Segment } from './segments/segment.js';
import type { Series } from './series.js';

/**
 * Throws unless a repository's state in memory is consistent, as it must be between any two turns of the
 * event loop. This visits every message in the journal, so it is for tests.
 */
export function checkRepository({ journal, folders, maintenance }: Repository): void {
  assert(journal.depth === 0, 'an atomic change is still open');
  assert(journal.syncedSize <= journal.current.image.size, 'the journal has synced more than it holds');
  let previous = 0;
  for (const { number } of [...journal.full, journal.current]) {
    assert(number > previous, 'the journal files are out of order');
    previous = number;
  }
  for (const folder of folders.values()) {
    assert(!maintenance.foldersToDelete.includes(folder), `${folder.path} is in use, and to be deleted`);
    for (const series of folder.allSeries.values()) checkSeries(series, folder, journal);
  }
}

function checkSeries(series: Series, folder: QueueFolder, journal: Journal): void {
  const check = (holds: boolean, problem: string): void => {
    if (!holds) assert.fail(`Series ${series.number} of ${folder.path} ${problem}.`);
  };
  let lastId = 0;
  for (const segment of series.segments) {
    check(segment.name.fromId > lastId, 'has segments that overlap');
    check(!folder.obsolete.includes(segment), 'uses a segment that is to be deleted');
    check(!segment.torn || segment === series.segments.at(-1), 'has written past a torn segment');
    check(segment.damaged || hasSoundTotals(segment), 'has a segment with impossible totals');
    lastId = segment.lastId;
  }
  // While a completed file is being synced, it is neither in `full` nor the current one.
  let fileNumber = journal.full[0]?.number ?? journal.current.number - 1;
  for (const run of series.runs) {
    check(run.file.number >= fileNumber, 'has runs out of order, or in a journal file that is gone');
    check(run.file.queueIds.has(folder.id), 'has a run that the checkpoint would miss');
    check(matchesImage(run), "has a run that differs from the journal's bytes");
    fileNumber = run.file.number;
    for (const id of run.ids.all) {
      check(id > lastId, 'has ids that do not rise');
      lastId = id;
    }
  }
  check(lastId <= series.lastId, 'holds an id above its last');
}

function hasSoundTotals({ live, savedLive, total }: Segment): boolean {
  return (
    (live.count > 0 || live.bodyBytes === 0) &&
    (['count', 'bodyBytes'] as const).every(
      (field) => 0 <= live[field] && live[field] <= savedLive[field] && savedLive[field] <= total[field],
    )
  );
}

function matchesImage(run: PendingRun): boolean {
  const live = [...run.ids.all.keys()].filter((index) => run.isLiveAt(index));
  return (
    live.length === run.liveCount &&
    live.every((index) => run.file.image.decode(run.headOffsets.get(index), idAt) === run.ids.get(index)) &&
    [...run.counts.keys()].every((id) => run.has(id))
  );
}
