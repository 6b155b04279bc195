import { type ComponentProps, type ReactNode, useEffect, useRef } from 'react';
import { useView } from '../location';

const TYPING_PAUSE_MS = 200;

/** Edits one parameter of the view's URL, once the typing pauses. That removes the parameter `resets`. */
export function ViewInput({
  parameter,
  resets = 'page',
  ...attributes
}: { parameter: string; resets?: string } & ComponentProps<'input'>): ReactNode {
  const { view, change } = useView();
  const value = view[parameter] ?? '';
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef(0);
  // The URL may have changed in other ways by the time that the timer fires.
  const latestChange = useRef(change);
  useEffect(() => void (latestChange.current = change));
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => {
    if (document.activeElement !== input.current) input.current!.value = value;
  }, [value]);
  const typed = (text: string): void => {
    clearTimeout(timer.current);
    timer.current = setTimeout(
      () => latestChange.current({ [parameter]: text.trim() || undefined, [resets]: undefined }),
      TYPING_PAUSE_MS,
    );
  };
  return (
    <input
      ref={input}
      autoCapitalize="none"
      spellCheck={false}
      onChange={({ target }) => typed(target.value)}
      {...attributes}
    />
  );
}
