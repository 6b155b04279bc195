import type { ReactNode } from 'react';
import { queuePath, request } from '../../api/request';
import type { Message, Outcome, QueueDetails } from '../../api/types';
import { Action, QuickAction } from '../../components/action';
import { Blocked, useIsBlocked } from '../../components/alarms';
import { type Answers, TextArea } from '../../components/fields';
import { binaryOf, editedBody } from './body-text';

interface Props {
  readonly queue: QueueDetails;
  readonly message: Message;
  readonly gone?: () => void;
}

export const nameOf = ({ id, offset, properties }: Message): string =>
  properties.message_id || (offset === undefined ? `#${id}` : `offset ${offset}`);

/** A stream keeps what it has until retention drops that. */
export const mayRedrive = ({ allowed, type }: QueueDetails): boolean =>
  allowed.read && allowed.publish && type !== 'stream';

const isDeadLetter = (queue: QueueDetails, { state, original_queue: origin }: Message): boolean =>
  state === 'ready' && origin !== null && origin !== queue.name;

/** Rejects unless the broker really did it. */
async function act({ queue, message, gone }: Props, route: string, body: object): Promise<void> {
  const { done, skipped } = await request<Outcome>('POST', `${queuePath(queue)}/messages/${route}`, body);
  const name = nameOf(message);
  if (skipped > 0) throw new Error(`${name} stays: it is in use, or its queue is unknown, gone or full.`);
  if (done === 0) throw new Error(`${name} is no longer ${message.state}, so nothing was done.`);
  gone?.();
}

export function MessageActions(props: Props): ReactNode {
  const { queue, message } = props;
  const { id, state, original_queue: origin } = message;
  if (!queue.allowed.read || state === 'unacked' || (state === 'ready' && queue.type === 'stream'))
    return null;
  const name = nameOf(message);
  const perform = (action: string, outcome: string) => (): Promise<string> =>
    act(props, action, { ids: [id] }).then(() => outcome);
  const [verb, action, past] =
    state === 'delayed' ? ['Cancel', 'cancel', 'Cancelled'] : ['Delete', 'delete', 'Deleted'];
  return (
    <>
      {isDeadLetter(queue, message) && mayRedrive(queue) && (
        <QuickAction label="Redrive" perform={perform('redrive', `Redrove ${name} to ${origin}.`)} />
      )}
      {state !== 'ready' && (
        <QuickAction label="Release" perform={perform('release', `${name} is ready now.`)} />
      )}
      <Action
        label={state === 'delayed' ? 'Cancel delivery' : verb}
        title={`${verb} ${name}?`}
        verb={`${verb} message`}
        tone="danger"
        perform={perform(action, `${past} ${name}.`)}
      >
        <p>
          This deletes <strong>1 message</strong> from {queue.name} for good. It will never be delivered.
        </p>
      </Action>
    </>
  );
}

/** It is offered only for a whole body of text, since anything else would lose what the form cannot hold. */
export function EditAndRedrive(props: Props): ReactNode {
  const { queue, message } = props;
  const { id, payload, truncated, original_queue: origin } = message;
  const isBlocked = useIsBlocked(queue.node);
  if (!isDeadLetter(queue, message) || !mayRedrive(queue) || truncated || binaryOf(message)) return null;
  if (isBlocked) return <Blocked />;
  const perform = async (answers: Answers): Promise<string> => {
    await act(props, `${id}/redrive`, { payload: editedBody(payload, answers.verbatim('body')) });
    return `Redrove ${nameOf(message)} to ${origin}, with the new body.`;
  };
  return (
    <Action label="Edit and redrive" title={`Edit ${nameOf(message)}`} verb="Redrive" perform={perform}>
      <TextArea
        label="New body"
        name="body"
        rows={12}
        defaultValue={payload}
        hint={`It goes back to ${origin} with this body. The old body is not kept.`}
      />
    </Action>
  );
}
