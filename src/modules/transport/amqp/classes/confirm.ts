import { preconditionFailed } from '../../../broker/broker-error.js';
import type { Handlers } from '../channel-state.js';
import { OrderedConfirms } from '../../../broker/sessions/ordered-confirms.js';

export const confirmHandlers: Handlers = {
  'confirm.select'(channel, { noWait }) {
    if (channel.session.transaction) throw preconditionFailed('cannot switch from tx to confirm mode');
    channel.confirms ??= new OrderedConfirms((deliveryTag, count, accepted) => {
      const multiple = count > 1;
      if (accepted) channel.session.activity.confirmed += count;
      if (accepted) channel.send('basic.ack', { deliveryTag, multiple });
      else channel.send('basic.nack', { deliveryTag, multiple, requeue: false });
    });
    if (!noWait) channel.send('confirm.select-ok', {});
  },
};
