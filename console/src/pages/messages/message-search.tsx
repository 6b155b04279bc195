import { type ReactNode, useEffect, useRef, useState } from 'react';
import { Answers } from '../../components/fields';
import { type Parameters, useView } from '../../location';

/** Each way to search, by its name in the URL, with the API's name for it. */
const WAYS = {
  text: { field: 'text', label: 'Text in the body', example: 'Case-sensitive text' },
  filter: { field: 'filter', label: 'Headers', example: "region = 'eu' AND total > 100" },
  id: { field: 'message_id', label: 'Message id', example: 'Exact value' },
  key: { field: 'key', label: 'Key (x-key)', example: 'Exact value' },
  number: { field: 'id', label: 'Number', example: '#17' },
} as const;
type Way = keyof typeof WAYS;

export const ALL_WAYS = Object.keys(WAYS) as Way[];
const TRACED_WAYS: readonly Way[] = ['id', 'key'];

const wayOf = (by: string | undefined, ways: readonly Way[]): Way =>
  ways.find((way) => way === by) ?? ways[0]!;

/** The search of the URL, as the API's parameters. */
export function useMessageSearch(ways = TRACED_WAYS): Parameters | undefined {
  const { by, find } = useView().view;
  const way = wayOf(by, ways);
  return find ? { [WAYS[way].field]: way === 'number' ? find.replace('#', '') : find } : undefined;
}

export function MessageSearch({ ways = TRACED_WAYS }: { ways?: readonly Way[] }): ReactNode {
  const { view, change } = useView();
  const form = useRef<HTMLFormElement>(null);
  const [chosen, choose] = useState<string>();
  // Follows the URL, as on Back, without taking the focus away.
  useEffect(() => form.current!.reset(), [view.by, view.find]);
  const way = wayOf(chosen ?? view.by, ways);
  return (
    <form
      ref={form}
      role="search"
      className="row message-search"
      onReset={() => choose(undefined)}
      onSubmit={(event) => {
        event.preventDefault();
        const find = new Answers(event.currentTarget).text('find') || undefined;
        change({ by: way, find, cursor: undefined, searched: undefined }, { remember: true });
      }}
    >
      <select
        key={view.by}
        aria-label="Search by"
        defaultValue={wayOf(view.by, ways)}
        onChange={({ target }) => choose(target.value)}
      >
        {ways.map((each) => (
          <option key={each} value={each}>
            {WAYS[each].label}
          </option>
        ))}
      </select>
      <input
        name="find"
        type="search"
        aria-label="Search for"
        autoCapitalize="none"
        spellCheck={false}
        placeholder={WAYS[way].example}
        pattern={way === 'number' ? String.raw`\s*#?\d+\s*` : undefined}
        defaultValue={view.find}
      />
      <button>Find</button>
    </form>
  );
}
