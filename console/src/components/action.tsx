import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useEffect, useRef } from 'react';
import { Modal, useDialog } from './dialogs';
import { Answers } from './fields';
import { Problem } from './loaded';
import { isSecondClick, isSecondPress } from './presses';
import { type Report, useAnnounce } from './toasts';

interface Props {
  /** Of the button that opens the dialog. */
  readonly label: string;
  readonly title: string;
  /** Of the button that goes ahead. */
  readonly verb?: string;
  readonly tone?: 'primary' | 'danger';
  /** Resolves with what was done, and rejects if nothing was. `closed` aborts when the dialog goes. */
  readonly perform: (answers: Answers, closed: AbortSignal) => Promise<Report>;
  readonly children: ReactNode;
}

/** A button that asks first: with a form to fill in, or with what is about to be lost. */
export function Action({ label, verb = label, ...props }: Props): ReactNode {
  const open = useDialog((close) => <Question {...props} verb={verb} close={close} />);
  return (
    <button type="button" className={props.tone} onClick={(event) => isSecondClick(event) || open()}>
      {label}
    </button>
  );
}

function Question({
  title,
  verb,
  tone,
  perform,
  close,
  children,
}: Omit<Props, 'label'> & { close: () => void }): ReactNode {
  const announce = useAnnounce();
  // It is set at once, whereas `isPending` comes a moment after the press.
  const running = useRef<AbortController>(undefined);
  useEffect(() => () => running.current?.abort(), []);
  const { mutate, error, isPending } = useMutation({
    mutationFn: (answers: Answers) => perform(answers, running.current!.signal),
    onError: (failure) => {
      if (running.current!.signal.aborted) announce(failure);
      running.current = undefined;
    },
    onSuccess: (report) => {
      announce(report);
      if (!running.current!.signal.aborted) close();
    },
  });
  return (
    <Modal title={title} close={close}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (running.current) return;
          running.current = new AbortController();
          mutate(new Answers(event.currentTarget));
        }}
      >
        {children}
        <Problem error={error} />
        <div className="row end">
          <button type="button" onClick={(event) => isSecondClick(event) || close()}>
            {isPending ? 'Close' : 'Back'}
          </button>
          <button
            className={tone === 'danger' ? 'danger solid' : 'primary'}
            disabled={isPending}
            onClick={(event) => isSecondClick(event) && event.preventDefault()}
          >
            {verb}
          </button>
        </div>
      </form>
    </Modal>
  );
}

/** For what loses nothing, and so needs no question. */
export function QuickAction({
  label,
  perform,
}: {
  label: string;
  perform: () => Promise<Report>;
}): ReactNode {
  const announce = useAnnounce();
  // The function is handed over at the press, since the button may stand for something else a moment later.
  const { mutate, isPending } = useMutation({
    mutationFn: (pressed: typeof perform) => pressed(),
    onSuccess: announce,
    onError: announce,
  });
  return (
    <button
      type="button"
      aria-disabled={isPending}
      onClick={(event) => isSecondPress(event) || isPending || mutate(perform)}
    >
      {label}
    </button>
  );
}
