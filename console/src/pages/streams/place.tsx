import { type ReactNode, useState } from 'react';
import { type Answers, Choice, TextField } from '../../components/fields';

const [TIME, OFFSET] = ['a time', 'an offset'];
const ENDS: Partial<Record<string, string>> = { 'the oldest message': 'first', 'the end': 'next' };

/** The fields that name a place in a stream. */
export function PlaceFields({ label, withEnds }: { label: string; withEnds?: boolean }): ReactNode {
  const [kind, choose] = useState(TIME);
  return (
    <>
      <Choice
        label={label}
        name="kind"
        options={[TIME, OFFSET, ...(withEnds ? Object.keys(ENDS) : [])]}
        onChange={({ target }) => choose(target.value)}
      />
      {kind === TIME && (
        <TextField
          label="Local time"
          name="time"
          type="datetime-local"
          step={1}
          max="9999-01-01T00:00"
          required
        />
      )}
      {kind === OFFSET && <TextField label="Offset" name="offset" type="number" min={0} required />}
    </>
  );
}

/** The API's `from`, or nothing while its field is empty. */
export function placeOf(answers: Answers): string | undefined {
  const [time, offset] = [answers.text('time'), answers.text('offset')];
  if (time) return new Date(time).toISOString();
  return offset ? String(Number(offset)) : ENDS[answers.text('kind')];
}
