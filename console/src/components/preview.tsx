import { keepPreviousData, useQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect, useEffectEvent, useRef, useState } from 'react';
import { inquire } from '../api/request';
import { Answers, Check } from './fields';

const TYPING_PAUSE_MS = 250;

interface Question {
  readonly url: string;
  readonly body: object;
}

/** How to ask the broker what a form would do. */
export interface Previewer<Answer> {
  /** Gives nothing while too little is filled in. */
  readonly ask: (answers: Answers) => Question | undefined;
  /** The sentences to which the user has to agree. */
  readonly risks?: (answer: Answer) => string[];
}

interface Props<Answer> {
  readonly of: Previewer<Answer>;
  readonly children?: (answer: Answer) => ReactNode;
}

/** Follows the form around it, and shows what sending that would do. */
export function Preview<Answer>({ of: { ask, risks }, children }: Props<Answer>): ReactNode {
  const holder = useRef<HTMLDivElement>(null);
  const [asked, setAsked] = useState<{ question?: Question; unreadable?: Error }>({});
  const read = useEffectEvent((form: HTMLFormElement) => {
    try {
      setAsked({ question: ask(new Answers(form)) });
    } catch (error) {
      setAsked({ unreadable: error as Error });
    }
  });
  useEffect(() => {
    const form = holder.current!.closest('form')!;
    let timer = 0;
    const readSoon = (): void => {
      clearTimeout(timer);
      timer = setTimeout(() => read(form), TYPING_PAUSE_MS);
    };
    read(form);
    form.addEventListener('input', readSoon);
    return () => {
      clearTimeout(timer);
      form.removeEventListener('input', readSoon);
    };
  }, []);
  const { question, unreadable } = asked;
  const { data, error, isPlaceholderData } = useQuery({
    queryKey: ['preview', question],
    queryFn: ({ signal }) => inquire<Answer>(question!.url, question!.body, signal),
    enabled: !!question,
    refetchInterval: false,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const problem = unreadable ?? error;
  const answer = question && !problem ? data : undefined;
  const warnings = (answer && risks?.(answer)) ?? [];
  const consent = JSON.stringify(question);
  return (
    <div ref={holder} className="stack preview" role="status" aria-busy={isPlaceholderData}>
      {problem && <p className="muted">No preview: {problem.message}</p>}
      {warnings.length > 0 && (
        <>
          <p className="notice warn">{warnings.join('\n')}</p>
          <Check
            key={consent}
            label="Go ahead all the same"
            name="consent"
            value={consent}
            disabled={isPlaceholderData}
          />
        </>
      )}
      {answer && children?.(answer)}
    </div>
  );
}

/** Asks again at the press, which may come before the preview does. A tick holds only for the values that it was given for. */
export async function requireConsent<Answer>(
  { ask, risks }: Previewer<Answer>,
  answers: Answers,
): Promise<void> {
  const question = ask(answers);
  if (!question || answers.text('consent') === JSON.stringify(question)) return;
  if (risks?.(await inquire<Answer>(question.url, question.body)).length)
    throw new Error('Nothing was changed. Read the warning, and tick the box under it to go ahead.');
}
