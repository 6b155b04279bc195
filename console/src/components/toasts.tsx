import { Toast } from '@base-ui/react/toast';
import type { ReactNode } from 'react';

/** The sentence that says what was done. A warning is for what was done only in part, or has a catch. */
export type Report = string | { readonly warning: string };

/** Good news goes by itself, and the rest stays until it is dismissed. */
export function useAnnounce(): (news: Report | Error) => void {
  const toasts = Toast.useToastManager();
  return (news) => {
    if (typeof news === 'string') toasts.add({ title: news, type: 'good', timeout: 6000 });
    else if (news instanceof Error) toasts.add({ title: news.message, type: 'bad', timeout: 0 });
    else toasts.add({ title: news.warning, type: 'warn', timeout: 0 });
  };
}

export function Toasts(): ReactNode {
  const { toasts } = Toast.useToastManager();
  return (
    <Toast.Portal>
      <Toast.Viewport className="toasts">
        {toasts.map((toast) => (
          <Toast.Root key={toast.id} toast={toast} className={`notice ${toast.type}`}>
            <Toast.Title render={<p />} />
            <Toast.Close aria-hidden={false}>Dismiss</Toast.Close>
          </Toast.Root>
        ))}
      </Toast.Viewport>
    </Toast.Portal>
  );
}
