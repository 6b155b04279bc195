import type { ReactNode } from 'react';
import { useView } from '../../location';

interface FilterProps {
  readonly parameter: string;
  /** The parameter that says where the page starts. */
  readonly resets: string;
  readonly states: readonly string[];
}

export function StateFilter({ parameter, resets, states }: FilterProps): ReactNode {
  const { view, change } = useView();
  return (
    <select
      aria-label="State"
      value={view[parameter] ?? ''}
      onChange={({ target }) => change({ [parameter]: target.value || undefined, [resets]: undefined })}
    >
      <option value="">All states</option>
      {states.map((state) => (
        <option key={state}>{state}</option>
      ))}
    </select>
  );
}

/** An empty page says nothing of what lies before it, or of what the broker has not looked at yet. */
export function emptyText(nouns: string, isFirst: boolean, next: number | null): string {
  if (next !== null) return `No ${nouns} so far. Press Next to look on.`;
  return isFirst ? `There are no ${nouns}.` : `There are no further ${nouns}.`;
}
