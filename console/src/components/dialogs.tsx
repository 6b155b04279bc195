import { Dialog } from '@base-ui/react/dialog';
import { createContext, Fragment, type ReactNode, use, useId, useLayoutEffect, useState } from 'react';

type Shown = { readonly owner: string; readonly dialog: ReactNode } | undefined;

const ShowContext = createContext<(change: (shown: Shown) => Shown) => void>(() => undefined);

/** Holds the dialog of any button within it, so that the dialog stays when the button's row goes. */
export function Dialogs({ children }: { children: ReactNode }): ReactNode {
  const [shown, show] = useState<Shown>();
  return (
    <ShowContext value={show}>
      {children}
      {shown && <Fragment key={shown.owner}>{shown.dialog}</Fragment>}
    </ShowContext>
  );
}

/** Gives the function that opens the dialog. It follows the caller's props for as long as the caller is there. */
export function useDialog(render: (close: () => void) => ReactNode): () => void {
  const show = use(ShowContext);
  const owner = useId();
  const replace = (next: Shown): void => show((shown) => (shown?.owner === owner ? next : shown));
  const dialog = render(() => replace(undefined));
  useLayoutEffect(() => replace({ owner, dialog }));
  return () => show(() => ({ owner, dialog }));
}

interface ModalProps {
  readonly title: string;
  readonly close: () => void;
  readonly wide?: boolean;
  readonly children: ReactNode;
}

export function Modal({ title, close, wide, children }: ModalProps): ReactNode {
  return (
    <Dialog.Root open onOpenChange={close} disablePointerDismissal={!wide}>
      <Dialog.Portal>
        <Dialog.Backdrop className="backdrop" forceRender />
        <Dialog.Popup className={wide ? 'modal wide' : 'modal'}>
          <Dialog.Title>{title}</Dialog.Title>
          <Dialogs>{children}</Dialogs>
        </Dialog.Popup>
      </Dialog.Portal>
    </Dialog.Root>
  );
}
