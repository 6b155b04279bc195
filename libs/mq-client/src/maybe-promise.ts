export type MaybePromise<Value> = Value | Promise<Value>;

/** This holds for a promise of another realm too, as under Jest. */
export function isPending<Value>(value: MaybePromise<Value>): value is Promise<Value> {
  return typeof (value as Partial<Promise<Value>> | undefined)?.then === 'function';
}

/** Goes on in the same tick if the value is there already. */
export function andThen<Value, Result>(
  value: MaybePromise<Value>,
  next: (value: Value) => MaybePromise<Result>,
): MaybePromise<Result> {
  return isPending(value) ? value.then(next) : next(value);
}
