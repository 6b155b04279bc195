import { createParamDecorator } from '@nestjs/common';
import { handlerTransactions } from './ports.js';

const fromTransaction = createParamDecorator((): object => {
  const transaction = handlerTransactions.getStore();
  if (!transaction?.isOpen) throw new Error('@MqManager() needs a handler with inbox: true');
  return transaction.manager;
});

/** Gives a handler with `inbox: true` the manager of its transaction. */
export function MqManager(): ParameterDecorator {
  return fromTransaction();
}
