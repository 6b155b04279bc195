import type { ReactNode } from 'react';
import { answerIn, exchangePath, request } from '../../api/request';
import { Action } from '../../components/action';
import { Blocked, useIsBlocked } from '../../components/alarms';
import { type Answers, TextArea, TextField } from '../../components/fields';
import type { Report } from '../../components/toasts';
import { count, exchangeLabel } from '../../format';

interface Props {
  readonly vhost: string;
  readonly exchange: string;
  readonly routingKey?: string;
  readonly headers?: string;
}

/** It names queues only if they did not all simply take the message. */
interface Receipt extends Partial<Record<'accepted_by' | 'duplicate_in' | 'refused_by', string[]>> {
  routed?: boolean;
}

const PERSISTENT = 2;
const MAX_NAMED = 5;

function named(queues: readonly string[]): string {
  const more = queues.length > MAX_NAMED ? ` and ${count(queues.length - MAX_NAMED)} more` : '';
  return queues.slice(0, MAX_NAMED).join(', ') + more;
}

function reportOf({ routed, accepted_by: takers, duplicate_in = [], refused_by = [] }: Receipt): Report {
  if (routed === false) throw new Error('No queue took the message.');
  if (!takers) return 'Published 1 message.';
  const rest = [
    duplicate_in.length > 0 && `${named(duplicate_in)} dropped it as a repeat of an earlier message.`,
    refused_by.length > 0 && `${named(refused_by)} refused it: a queue is full, or the disk failed.`,
  ]
    .filter(Boolean)
    .join(' ');
  if (takers.length === 0) throw new Error(`Not published: ${rest}`);
  return { warning: `Published to ${named(takers)} only. ${rest}` };
}

export function Publish({ vhost, exchange, routingKey, headers }: Props): ReactNode {
  if (useIsBlocked()) return <Blocked />;
  const publish = async (answers: Answers): Promise<Report> => {
    const message = {
      routing_key: answers.text('key'),
      payload: answers.text('body'),
      payload_encoding: 'string',
      properties: {
        delivery_mode: PERSISTENT,
        message_id: answers.text('id') || undefined,
        content_type: answers.text('type') || undefined,
        headers: answers.table('headers'),
      },
    };
    try {
      return reportOf(await request<Receipt>('POST', `${exchangePath(vhost, exchange)}/publish`, message));
    } catch (error) {
      // The dialog must close if any queue has the message, since a second press would give it another.
      const receipt = answerIn(error) as Receipt | undefined;
      if (receipt?.accepted_by?.length) return reportOf(receipt);
      throw error;
    }
  };
  return (
    <Action label="Publish" title={`Publish to the exchange ${exchangeLabel(exchange)}`} perform={publish}>
      <TextField label="Routing key" name="key" defaultValue={routingKey} />
      <TextArea label="Body" name="body" rows={5} />
      <div className="row fields">
        <TextField label="Message id" name="id" />
        <TextField label="Content type" name="type" placeholder="application/json" />
      </div>
      <TextArea
        label="Headers"
        name="headers"
        rows={2}
        defaultValue={headers}
        hint='JSON, such as {"x-deliver-after": 60000}'
      />
    </Action>
  );
}
