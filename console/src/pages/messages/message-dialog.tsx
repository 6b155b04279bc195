import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { Message, MessagePage, QueueDetails } from '../../api/types';
import { Modal } from '../../components/dialogs';
import { Facts, FieldTable } from '../../components/layout';
import { ExchangeLink, QueueLink } from '../../components/links';
import { Empty, Loaded } from '../../components/loaded';
import { DatedTime } from '../../components/relative-time';
import { count, valueText } from '../../format';
import { withQuery } from '../../location';
import { EditAndRedrive, MessageActions, nameOf } from './message-actions';
import { MAX_BODY_BYTES, MessageBody } from './message-body';

export function keyOf({ properties }: Message): string | undefined {
  const key = properties.headers?.['x-key'];
  return key === undefined ? undefined : valueText(key);
}

interface Props {
  readonly queue: QueueDetails;
  readonly state: string;
  readonly id: string;
  readonly close: () => void;
}

export function MessageDialog({ queue, state, id, close }: Props): ReactNode {
  const query = useApi<MessagePage>(
    `${queuePath(queue)}/messages`,
    { state, id, truncate: MAX_BODY_BYTES },
    { refreshMs: false },
  );
  const message = query.data?.items[0];
  const trace = message && traceUrl(queue.vhost, message);
  return (
    <Modal title={`Message ${message ? nameOf(message) : `#${id}`}`} close={close} wide>
      <div className="row">
        <button onClick={close}>Close</button>
        {trace && (
          <Link className="button" to={trace}>
            Trace
          </Link>
        )}
        {message && <EditAndRedrive queue={queue} message={message} gone={close} />}
        {message && <MessageActions queue={queue} message={message} gone={close} />}
      </div>
      <Loaded query={query}>
        {() =>
          message ? (
            <Details vhost={queue.vhost} message={message} />
          ) : (
            <Empty>
              {queue.type === 'stream' && state === 'ready'
                ? 'The stream no longer has it.'
                : `It is no longer ${state}.`}
            </Empty>
          )
        }
      </Loaded>
    </Modal>
  );
}

function traceUrl(vhost: string, message: Message): string | undefined {
  const [id, key] = [message.properties.message_id, keyOf(message)];
  if (id) return withQuery('/trace', { vhost, by: 'id', find: id });
  return key && withQuery('/trace', { vhost, by: 'key', find: key });
}

function Details({ vhost, message }: { vhost: string; message: Message }): ReactNode {
  const { headers, ...properties } = message.properties;
  // A dead letter's own address and count are those of its way into this queue, which nobody asks about.
  const [exchange, key, attempts] = ['x-original-exchange', 'x-original-routing-key', 'x-attempt'].map(
    (name) => (headers?.[name] === undefined ? undefined : valueText(headers[name])),
  );
  // A stream does not count how often a message was read.
  const deliveries = message.offset === undefined ? count(message.delivery_count) : undefined;
  return (
    <>
      {message.error && <p className="notice bad">{message.error}</p>}
      <MessageBody message={message} />
      <Facts
        entries={[
          [
            'Failed in',
            message.original_queue === null ? undefined : (
              <QueueLink vhost={vhost} name={message.original_queue} />
            ),
          ],
          ['Exchange', <ExchangeLink vhost={vhost} name={exchange ?? message.exchange} />],
          ['Routing key', key ?? message.routing_key],
          ['Arrived', <DatedTime epochMs={message.enqueued_at} />],
          message.offset === undefined ? ['Number', `#${message.id}`] : ['Offset', count(message.offset)],
          ['Due', message.due_at === null ? undefined : <DatedTime epochMs={message.due_at} />],
          attempts === undefined ? ['Deliveries', deliveries] : ['Attempt', attempts],
          ['Properties', <FieldTable table={properties} />],
          ['Headers', <FieldTable table={headers} />],
        ]}
      />
    </>
  );
}
